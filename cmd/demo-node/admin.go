package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

// patience is how long a command waits before it says what it is waiting for.
const patience = 2 * time.Second

// sayIfSlow prints a message unless the function it returns is called soon.
func sayIfSlow(format string, args ...any) (cancel func() bool) {
	return time.AfterFunc(patience, func() { say(format, args...) }).Stop
}

type initCmd struct {
	seedFlags
	foundingFlags
	Timeout time.Duration `default:"30s" help:"How long to wait for a seed to listen."`
}

func (c *initCmd) Validate() error {
	return cmp.Or(c.check(), c.checkSettings(), atLeast("--timeout", c.Timeout, time.Millisecond))
}

func (c *initCmd) Run(ctx context.Context, out *terminal.Output) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	defer sayIfSlow(`waiting up to %v for a node at %s; "demo-node serve" starts one`, c.Timeout, strings.Join(c.Seeds, ", "))()
	founded, err := c.admin().Init(ctx, c.settings())
	switch {
	case err != nil:
		return err
	case founded:
		fmt.Fprintf(out, "founded the cluster: %s, %s\n", c.Strategy, count(c.Replicas, "replica"))
		if c.Manual {
			say(manualNotice)
		}
	default:
		fmt.Fprintln(out, "the cluster is already founded; nothing changed")
	}
	return nil
}

type leaveCmd struct {
	Name string `arg:"" help:"The node's name, as status shows it."`
	seedFlags
	Timeout time.Duration `default:"1h" help:"How long to wait. The drain goes on even if this command ends."`
}

func (*leaveCmd) Help() string {
	return "Returns when the node holds nothing, and its process then exits. A dead node is given up, and its copies are rebuilt from the others."
}

func (c *leaveCmd) Validate() error {
	return cmp.Or(c.check(), atLeast("--timeout", c.Timeout, time.Millisecond))
}

func (c *leaveCmd) Run(ctx context.Context, out *terminal.Output) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	defer sayIfSlow(`draining %q; "demo-node status" shows what is left`, c.Name)()
	if err := c.admin().Leave(ctx, c.Name); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s has left the cluster\n", c.Name)
	return nil
}

type recoverCmd struct {
	seedFlags
	Yes     bool          `help:"Go ahead without asking."`
	Timeout time.Duration `default:"1m" help:"How long each step may take."`
}

func (*recoverCmd) Help() string {
	return `A last resort, for when dead nodes will never return. If they can be started again, do that instead: it loses nothing.

It first prints what would be given up, and acts only with --yes or after you confirm at a terminal.`
}

func (c *recoverCmd) Validate() error {
	return cmp.Or(c.check(), atLeast("--timeout", c.Timeout, time.Millisecond))
}

func (c *recoverCmd) Run(ctx context.Context, out *terminal.Output) error {
	plan, err := c.recover(ctx, false)
	if err != nil {
		return err
	}
	if !plan.Needed {
		fmt.Fprintln(out, "nothing to recover: the cluster has its majority, and every range has a live copy")
		return nil
	}
	if plan.LostMajority {
		fmt.Fprintln(out, "The cluster has lost the majority of its voters.")
	}
	fmt.Fprintf(out, "Recovery gives up %s\n", losses(plan))
	if !c.Yes && !confirm(ctx, "Are these nodes gone for good? Type yes to give them up: ") {
		return errors.New("nothing changed; start the dead nodes again if you can, or else run this with --yes")
	}
	done, err := c.recover(ctx, true)
	switch {
	case err != nil:
		return err
	case done.Done:
		fmt.Fprintf(out, "Recovered, having given up %s\n", losses(done))
	default:
		fmt.Fprintln(out, "The cluster has healed meanwhile; nothing was given up.")
	}
	return nil
}

func (c *recoverCmd) recover(ctx context.Context, confirmed bool) (admin.Recovery, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return c.admin().Recover(ctx, confirmed)
}

func losses(r admin.Recovery) string {
	nodes := fmt.Sprintf("%s (%s)", count(len(r.GivenUp), "node"), strings.Join(r.GivenUp, ", "))
	if r.LostRanges == 0 {
		return nodes + " and no rows: every range has an up-to-date copy elsewhere."
	}
	return fmt.Sprintf("%s and the last up-to-date copy of %s, %.1f%% of the ring. Rows there may be lost.",
		nodes, count(r.LostRanges, "range"), 100*r.LostShare)
}

// confirm asks the user, if there is one at a terminal.
func confirm(ctx context.Context, question string) bool {
	if !terminal.Is(os.Stdin) {
		return false
	}
	fmt.Fprint(os.Stderr, question)
	answer, err := bufio.NewReader(terminal.Interruptible(ctx, os.Stdin)).ReadString('\n')
	return err == nil && strings.EqualFold(strings.TrimSpace(answer), "yes")
}
