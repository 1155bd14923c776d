package main

import (
	"context"
	"fmt"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

type locateCmd struct {
	keyArg
	clientFlags
	Copies bool `help:"List the other nodes with an up-to-date copy too, after the owner."`
	jsonFlag
}

func (c *locateCmd) Run(ctx context.Context, out *terminal.Output) error {
	if len(c.Key) > protocol.MaxKey {
		return fmt.Errorf("the key has %d bytes, and the limit is %d KiB; shorten or hash it", len(c.Key), protocol.MaxKey>>10)
	}
	return c.withTable(ctx, c.Table, func(cl *client.Client, table ring.Table) error {
		topology := cl.Topology()
		holders := topology.Range(topology.Locate(table.AppendRowKey(nil, c.Key))).InSync
		if !c.Copies {
			holders = holders[:1]
		}
		type place struct {
			Name string `json:"name"`
			Addr string `json:"addr"`
		}
		var places []place
		for _, id := range holders {
			member, _ := topology.Member(id)
			places = append(places, place{member.Name, member.Addr})
		}
		if c.JSON {
			return printJSON(out, places)
		}
		for _, p := range places {
			fmt.Fprintln(out, p.Name, p.Addr)
		}
		return nil
	})
}
