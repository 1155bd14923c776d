package plan

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
)

// shownKey is how many characters of a key a table has room for.
const shownKey = 40

// WriteText writes the report as tables for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var text bytes.Buffer
	fmt.Fprintf(&text, "%s\n\n", r.summary())
	writeTable(&text, r.schemeTable())
	fmt.Fprintf(&text, "\n%s\n", r.legend())
	if len(r.Heaviest) > 0 {
		fmt.Fprintf(&text, "\n%s:\n\n", r.keysTitle())
		writeTable(&text, r.keyTable())
	}
	if remarks := r.remarks(); len(remarks) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(remarks, "\n"))
	}
	_, err := text.WriteTo(w)
	return err
}

func writeTable(text *bytes.Buffer, rows [][]string) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ToUpper(strings.Join(rows[0], "\t")))
	for _, row := range rows[1:] {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // a buffer takes everything
}

func percent(share float64) string {
	if share > 0 && share < 0.01 {
		return fmt.Sprintf("%.3f%%", 100*share)
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

func amount(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// unit is what the data is measured in.
func (r *Report) unit() string {
	if r.Bytes > 0 {
		return "bytes"
	}
	return "keys"
}

func (r *Report) summary() string {
	load := "an even load"
	if r.Keys == 1 {
		load = "1 key"
	} else if r.Keys > 1 {
		load = fmt.Sprintf("%d keys", r.Keys)
	}
	if r.Bytes > 0 {
		load += " of " + amount(r.Bytes) + " bytes"
	}
	return fmt.Sprintf("From %d to %d nodes, with %s. To stay even, at least %s of the %s must move.", r.Before, r.After, load, percent(r.Minimum), r.unit())
}

func (r *Report) legend() string {
	legend := "Fullest is the node with the most " + r.unit()
	if r.Requests > 0 {
		legend += " and busiest the one with the most requests"
	}
	return legend + ", over the mean, before -> after."
}

func (s Spread) fullest() string { return fmt.Sprintf("%.3f -> %.3f", s.FullestBefore, s.FullestAfter) }

// schemeTable returns the headings, and a row for each scheme.
func (r *Report) schemeTable() [][]string {
	rows := [][]string{{"Scheme", "Ranges", "Moved", "Over minimum", "Fullest"}}
	if r.Requests > 0 {
		rows[0] = append(rows[0], "Busiest")
	}
	for _, s := range r.Schemes {
		row := []string{s.Name, strconv.Itoa(s.Ranges), percent(s.Moved), fmt.Sprintf("%.3f", s.OverMinimum), s.Data.fullest()}
		if s.Requests != nil {
			row = append(row, s.Requests.fullest())
		}
		rows = append(rows, row)
	}
	return rows
}

func (r *Report) keysTitle() string {
	if len(r.Heaviest) == r.Keys {
		return "Each key's node, counted from 0"
	}
	return "The heaviest keys and their nodes, counted from 0"
}

// keyTable returns the headings, and a row for each listed key.
func (r *Report) keyTable() [][]string {
	rows := [][]string{{"Key"}}
	for _, k := range r.Heaviest {
		rows = append(rows, []string{showKey(k.Name)})
	}
	column := func(heading string, cell func(Heavy) string) {
		rows[0] = append(rows[0], heading)
		for i, k := range r.Heaviest {
			rows[i+1] = append(rows[i+1], cell(k))
		}
	}
	if r.Bytes > 0 {
		column("Bytes", func(k Heavy) string { return percent(float64(k.Bytes) / r.Bytes) })
	}
	if r.Requests > 0 {
		column("Requests", func(k Heavy) string { return percent(k.Requests / r.Requests) })
	}
	for _, s := range r.Schemes {
		column(s.Name, func(k Heavy) string {
			m := k.Nodes[s.Name]
			if m.From == m.To {
				return strconv.Itoa(m.From)
			}
			return fmt.Sprintf("%d -> %d", m.From, m.To)
		})
	}
	return rows
}

// showKey quotes a key unless it is short and plain.
func showKey(key string) string {
	shown := fmt.Sprintf("%.*q", shownKey, key)
	switch {
	case shown != strconv.Quote(key):
		return shown + "..."
	case shown != `"`+key+`"` || key == "" || strings.ContainsAny(key, " ,{}"):
		return shown
	}
	return key
}

// remarks are what the tables leave unsaid.
func (r *Report) remarks() (remarks []string) {
	if r.Bytes+r.Requests > 0 {
		remarks = append(remarks, "A cluster goes on to relieve nodes above 1.25, on every strategy but jump. These figures are before that.")
	}
	if r.Integers {
		remarks = append(remarks, "Under "+modulo+" each key is its own hash. The other schemes take it as text, as a cluster does.")
	}
	if r.Integers && len(r.Heaviest) == r.Keys {
		remarks = append(remarks,
			r.parts(r.Before, func(m Move) int { return m.From }),
			r.parts(r.After, func(m Move) int { return m.To }))
	}
	if len(r.Heaviest) > 0 && r.Keys > r.After && r.Bytes+r.Requests > 0 {
		if k := r.Heaviest[0]; k.Share*float64(r.After) > 1 {
			remarks = append(remarks, fmt.Sprintf("The key %s alone is %.2f times a node's share, and no scheme divides a key. Spread it over several, such as by a suffix.",
				showKey(k.Name), k.Share*float64(r.After)))
		}
	}
	return remarks
}

// parts lists the keys by their node under hash mod N.
func (r *Report) parts(nodes int, nodeOf func(Move) int) string {
	keys := make([][]string, nodes)
	for _, k := range r.Heaviest {
		n := nodeOf(k.Nodes[modulo])
		keys[n] = append(keys[n], showKey(k.Name))
	}
	var parts []string
	for n, names := range keys {
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf("node %d has {%s}", n, strings.Join(names, ",")))
		}
	}
	return fmt.Sprintf("mod %d: %s", nodes, strings.Join(parts, ", "))
}
