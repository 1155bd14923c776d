package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/query"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

type queryCmd struct {
	clientFlags
	Partition *string  `placeholder:"KEY" help:"Read only the rows with this key."`
	Where     []string `sep:"none" placeholder:"'F>=V'" help:"Keep the rows in which a field is =, !=, <, <=, > or >= a value."`
	Has       []string `placeholder:"FIELD" help:"Keep the rows that have this field."`
	Missing   []string `placeholder:"FIELD" help:"Keep the rows that lack this field."`

	// ONEHOP_JOIN holds a node's seeds, and is set wherever nodes run.
	Join string `env:"ONEHOP_QUERY_JOIN" placeholder:"TABLE" help:"Pair each row with the documents of a partition of this table."`
	On   string `placeholder:"FIELD" help:"For --join: the field that holds that partition's key."`

	GroupBy []string `placeholder:"FIELD" help:"Print a line for each value of this field."`
	Count   bool     `help:"Count the rows."`
	Sum     []string `placeholder:"FIELD" help:"Add up a field's numbers."`
	Min     []string `placeholder:"FIELD" help:"Find a field's least value."`
	Max     []string `placeholder:"FIELD" help:"Find a field's greatest value."`
	Avg     []string `placeholder:"FIELD" help:"Find the mean of a field's numbers."`

	OrderBy []string `placeholder:"FIELD" help:"Sort by a field, or groups by group, count, sum, min, max or avg. F:desc puts the greatest first."`
	Desc    bool     `help:"Put the greatest first, unless an --order-by ends in :asc."`
	Limit   *int     `placeholder:"N" help:"Stop after this many lines."`

	Explain bool     `help:"Run the query, and print what was done instead of its result."`
	NoIndex bool     `help:"Read the table itself, even if an index fits."`
	Memory  byteSize `placeholder:"1GiB" help:"The most to hold here, of groups or of rows to sort."`
}

func (*queryCmd) Help() string {
	return `It prints lines of JSON. A field may be nested, as in address.city, and in a join may start with its table's name. ` +
		`A value fits the field that it meets: n=7 finds 7 and "7", and code=007 only "007". 'n="7"' is only text, and 'n=number(7)' only a number. ` +
		`Flags that take a field may be repeated.`
}

func (c *queryCmd) Validate() error {
	switch {
	case (c.Join == "") != (c.On == ""):
		return errors.New("--join and --on go together, as in --join customers --on customer")
	case c.Desc && len(c.OrderBy) == 0:
		return errors.New("--desc needs an --order-by")
	}
	q, err := c.query(nil)
	return cmp.Or(c.clientFlags.Validate(), err, q.Validate())
}

// A column is the measures of one kind, and their name in a line.
type column struct {
	name    string
	fields  []string
	measure func(string) query.Measure
}

func (c *queryCmd) columns() []column {
	all := []column{{"sum", c.Sum, query.Sum}, {"min", c.Min, query.Min}, {"max", c.Max, query.Max}, {"avg", c.Avg, query.Avg}}
	return slices.DeleteFunc(all, func(col column) bool { return len(col.fields) == 0 })
}

func (c *queryCmd) grouped() bool { return c.Count || len(c.GroupBy) > 0 || len(c.columns()) > 0 }

func (c *queryCmd) query(cl *client.Client) (query.Query, error) {
	q := query.From(cl, c.Table).Memory(cmp.Or(int64(c.Memory), query.DefaultMemory))
	for _, text := range c.Where {
		cond, err := query.Parse(text)
		if err != nil {
			return q, fmt.Errorf("--where: %w", err)
		}
		q = q.Where(cond)
	}
	for _, field := range c.Has {
		q = q.Where(query.Has(field))
	}
	for _, field := range c.Missing {
		q = q.Where(query.Missing(field))
	}
	if c.grouped() {
		q = q.GroupBy(c.GroupBy...)
	}
	for _, col := range c.columns() {
		for _, field := range col.fields {
			q = q.Compute(col.measure(field))
		}
	}
	for _, by := range c.OrderBy {
		if name, ok := strings.CutSuffix(by, ":asc"); ok {
			q = q.OrderBy(name)
		} else if name, ok := strings.CutSuffix(by, ":desc"); ok || c.Desc {
			q = q.OrderByDesc(name)
		} else if name, ok := strings.CutPrefix(by, "-"); ok { // as other tools spell it
			q = q.OrderByDesc(name)
		} else {
			q = q.OrderBy(by)
		}
	}
	if c.Partition != nil {
		q = q.Partition(*c.Partition)
	}
	if c.Join != "" {
		q = q.Join(c.Join, c.On)
	}
	if c.Limit != nil {
		q = q.Limit(*c.Limit)
	}
	if c.NoIndex {
		q = q.NoIndex()
	}
	return q, nil
}

func (c *queryCmd) Run(ctx context.Context, out *terminal.Output) error {
	return c.withClient(ctx, func(cl *client.Client) error {
		defer time.AfterFunc(patience, func() {
			if !out.Used() {
				say("the nodes are still searching")
			}
		}).Stop()
		q, err := c.query(cl)
		switch {
		case err != nil:
			return err
		case c.Explain:
			plan, err := q.Explain(ctx)
			if err == nil {
				fmt.Fprintln(out, plan)
			}
			return err
		case c.grouped():
			return printResults(out, q.Groups(ctx), c.groupLine)
		case c.Join == "":
			return printResults(out, q.Items(ctx), func(item client.Item) client.Item { return item })
		}
		left, right := q.JoinNames()
		return printResults(out, q.ItemPairs(ctx), func(p query.Pair[client.Item, client.Item]) client.Item {
			p.Left.Value = object{}.with(left, p.Left.Value).with(right, p.Right.Value).pack()
			return p.Left
		})
	})
}
