package plan

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
)

//go:embed page.html
var pageSource string

// The plots' measures, in the units of their view boxes in page.html.
const (
	barsLeft, barsWidth, barPitch = 105, 290, 26
	nodesWidth, nodesHeight       = 240, 90
)

type page struct {
	Summary, Legend, KeysTitle string
	Schemes, Keys              [][]string
	Remarks                    []string
	Charts                     []barChart
	Spreads                    []nodeCharts
}

// A barChart has a bar for each scheme, and a line at the ideal.
type barChart struct {
	Title, Ideal string
	IdealX       float64
	Bars         []bar
}

type bar struct {
	Name, Value string
	Y           int
	Width       float64
}

// nodeCharts show every node's load under each scheme, all on one scale.
type nodeCharts struct {
	Title  string
	MeanY  float64
	Charts []nodeChart
}

type nodeChart struct{ Name, Fullest, Before, After string } // the last two are SVG paths

// WriteHTML writes the report as one page with plots, which needs no other file
// and no script.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	p := page{Summary: r.summary(), Legend: r.legend(), Schemes: r.schemeTable(), Remarks: r.remarks()}
	if len(r.Heaviest) > 0 {
		p.KeysTitle, p.Keys = r.keysTitle(), r.keyTable()
	}
	times := func(ratio float64) string { return fmt.Sprintf("%.3f", ratio) }
	p.Charts = []barChart{
		r.bars("Share of the "+r.unit()+" moved", "minimum", r.Minimum, percent, func(s Scheme) float64 { return s.Moved }),
		r.bars("Fullest node afterwards, over the mean", "mean", 1, times, func(s Scheme) float64 { return s.Data.FullestAfter }),
	}
	p.Spreads = []nodeCharts{r.nodeCharts("Each node's "+r.unit(), func(s Scheme) Spread { return s.Data })}
	if r.Requests > 0 {
		p.Charts = append(p.Charts, r.bars("Busiest node afterwards, over the mean", "mean", 1, times, func(s Scheme) float64 { return s.Requests.FullestAfter }))
		p.Spreads = append(p.Spreads, r.nodeCharts("Each node's requests", func(s Scheme) Spread { return *s.Requests }))
	}
	return t.Execute(w, p)
}

func (r *Report) bars(title, idealName string, ideal float64, format func(float64) string, value func(Scheme) float64) barChart {
	most := ideal
	for _, s := range r.Schemes {
		most = max(most, value(s))
	}
	c := barChart{Title: title, Ideal: idealName, IdealX: barsLeft + ideal/most*barsWidth}
	for i, s := range r.Schemes {
		c.Bars = append(c.Bars, bar{Name: s.Name, Value: format(value(s)), Y: i * barPitch, Width: value(s) / most * barsWidth})
	}
	return c
}

func (r *Report) nodeCharts(title string, spread func(Scheme) Spread) nodeCharts {
	most := 0.0
	for _, s := range r.Schemes {
		most = max(most, slices.Max(spread(s).Before), slices.Max(spread(s).After))
	}
	y := func(share float64) float64 { return nodesHeight * (1 - share/most) }
	step := nodesWidth / float64(max(r.Before, r.After))
	path := func(shares []float64, segment func(x, y float64) string) string {
		var d strings.Builder
		for i, share := range shares {
			d.WriteString(segment(float64(i)*step, y(share)))
		}
		return d.String()
	}
	tick := func(x, y float64) string { return fmt.Sprintf("M%.2f %.1fh%.2f", x, y, 0.85*step) }
	column := func(x, y float64) string { return fmt.Sprintf("%sV%dH%.2fz", tick(x, y), nodesHeight, x) }

	c := nodeCharts{Title: title, MeanY: y(1 / float64(r.After))}
	for _, s := range r.Schemes {
		c.Charts = append(c.Charts, nodeChart{s.Name, spread(s).fullest(), path(spread(s).Before, tick), path(spread(s).After, column)})
	}
	return c
}
