package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/onehop-go/onehop/cmd/demo-node/internal/local"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/story"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

// demoOrders is enough rows for shares to be measured to a fraction of a percent.
const demoOrders = 50000

type demoCmd struct {
	Input string `placeholder:"FILE" help:"Your own records, in any layout that import reads; - is standard input. By default, generated orders."`
	Key   string `placeholder:"FIELD" help:"The field of --input that holds each record's key."`
	strategyFlag
	Verbose bool `help:"Show the nodes' logs."`
	secretFlags
}

func (*demoCmd) Help() string {
	return "The nodes are real processes on free loopback ports, and nothing is left behind. It exits 0 only if every call and every row checked out."
}

func (c *demoCmd) Validate() error {
	if (c.Input == "") != (c.Key == "") {
		return errors.New("--input and --key go together, as in --input orders.json --key id")
	}
	return c.checkShareable()
}

func (c *demoCmd) Run(ctx context.Context, out *terminal.Output) error {
	if c.Input == "" {
		rows, err := story.Orders(demoOrders)
		if err != nil {
			return err
		}
		return c.tell(ctx, out, rows, "generated orders")
	}
	file, name, size, err := openInput(c.Input)
	if err != nil {
		return err
	}
	defer file.Close()
	var input io.ReadSeeker = file
	if size == 0 { // a stream cannot be read twice
		text, err := io.ReadAll(terminal.Interruptible(ctx, file))
		if err != nil {
			return err
		}
		input = bytes.NewReader(text)
	}
	rows, err := story.ReadRows(input, c.Key)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return c.tell(ctx, out, rows, name)
}

func (c *demoCmd) tell(ctx context.Context, out io.Writer, rows *story.Rows, source string) (err error) {
	log := io.Discard
	if c.Verbose {
		log = os.Stderr
	}
	s, err := story.Begin(ctx, rows, c.Strategy, local.Config{Log: log, Credentials: c.credentials, Args: c.args()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	table := s.Status.Tables[0]
	fmt.Fprintf(out, "Started %d node processes: %s, %d copies of each row on disk.\n", len(s.Cluster.Nodes), table.Strategy, table.Replicas)

	began := time.Now()
	loaded, err := s.Load(ctx)
	if err != nil {
		return cmp.Or(ctx.Err(), err) // how far it got is no matter, as nothing is kept
	}
	fmt.Fprintf(out, "Loaded %s in %v: %v.\n", source, rounded(time.Since(began)), loaded)
	if err := s.Start(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d callers now read, write and count through one client, checking each answer.\n", story.Callers)

	if err := narrate(ctx, out, s); err != nil {
		return err
	}

	fmt.Fprintln(out, "\n4. Every row is read back")
	v, err := s.Verify(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "   verified  %s as loaded, and %d that the callers wrote\n", count(v.Loaded, "row"), v.Written)
	fmt.Fprintf(out, "   faults    %d missing, %d changed, %d unexpected\n", v.Missing, v.Damaged, v.Unwanted)
	if err := v.Err(); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nOK: every row checked out. The longest stall in %d calls was %v.\n", v.Calls.Calls, rounded(v.Calls.Stall))
	return nil
}

// narrate takes the cluster through its changes.
func narrate(ctx context.Context, out io.Writer, s *story.Story) error {
	fmt.Fprintln(out, "\n1. Nothing changes")
	step, err := s.Steady(ctx)
	if err != nil {
		return err
	}
	printStep(out, s, step)

	joiner, _, _ := s.Cluster.Next()
	fmt.Fprintf(out, "\n2. %s joins\n", joiner)
	if step, err = s.Join(ctx); err != nil {
		return err
	}
	printStep(out, s, step)
	printMovement(out, step)
	fmt.Fprintf(out, "   settled   after %v\n", rounded(step.Took))

	victim, role := s.Victim(), ""
	if victim.Name == s.Status.Steward {
		role = ", the Raft leader,"
	}
	fmt.Fprintf(out, "\n3. %s%s is killed with SIGKILL, and its disk is lost\n", victim.Name, role)
	if step, err = s.Kill(ctx, victim); err != nil {
		return err
	}
	printStep(out, s, step)
	printMovement(out, step)
	fmt.Fprintf(out, "   settled   after %v: %v of grace, then its copies were rebuilt\n", rounded(step.Took), story.Grace)
	return nil
}

func printStep(out io.Writer, s *story.Story, step story.Step) {
	shares := make([]string, len(s.Status.Nodes))
	for i, node := range s.Status.Nodes {
		shares[i] = fmt.Sprintf("%s %.1f%%", node.Name, 100*node.Share)
	}
	fmt.Fprintf(out, "   shares    %s at epoch %d\n", strings.Join(shares, ", "), s.Status.Epoch)
	fmt.Fprintf(out, "   calls     %d, with %d errors and %d wrong answers; longest stall %v\n", step.Calls, step.Errors, step.Wrong, rounded(step.Stall))
	fmt.Fprintf(out, "   routing   MOVED replies %d, refreshes %d\n", step.Moved, step.Refreshes)
}

func printMovement(out io.Writer, step story.Step) {
	fmt.Fprintf(out, "   moved     %.1f%% of %s; hash mod N would have moved %.1f%%\n", 100*step.Rehomed, count(step.Rows, "row"), 100*step.ModN)
}
