package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/vnode"
)

const (
	maxItems = 100
	maxCount = 999
)

// A cart has the count of each item.
type cart map[string]int

// A change adds some of an item, or with a negative count takes some out.
type change struct {
	Item  string
	Count int
}

var handlers = map[string]vnode.Handler{"add": vnode.Typed(add), "checkout": vnode.Typed(checkout)}

func add(_ context.Context, tx *vnode.Tx, ch change) (cart, error) {
	c, err := load(tx)
	if err != nil {
		return nil, err
	}
	switch had := c[ch.Item]; {
	case ch.Count > maxCount-had:
		return nil, fmt.Errorf("a cart holds at most %d of an item", maxCount)
	case ch.Count <= -had:
		delete(c, ch.Item)
	default:
		c[ch.Item] += ch.Count
	}
	if len(c) > maxItems {
		return nil, fmt.Errorf("a cart holds at most %d different items", maxItems)
	}
	return c, vnode.PutDoc(tx, c)
}

// checkout empties the cart and replies with what was in it. The two commit
// together, so an item that is added at the same moment is in one order only.
func checkout(_ context.Context, tx *vnode.Tx, _ struct{}) (cart, error) {
	order, err := load(tx)
	tx.Delete()
	return order, err
}

func load(tx *vnode.Tx) (cart, error) {
	stored, _, err := vnode.GetDoc[cart](tx)
	c := cart{}
	maps.Copy(c, stored)
	return c, err
}

// routes serves every cart, whichever node owns it.
func routes(c *client.Client) http.Handler {
	key := func(r *http.Request) string { return "cart:" + r.PathValue("user") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /carts/{user}", func(w http.ResponseWriter, r *http.Request) {
		items, err := client.GetDoc[cart](r.Context(), c, key(r))
		if errors.Is(err, client.ErrNotFound) {
			items, err = cart{}, nil
		}
		respond(w, items, err)
	})
	mux.HandleFunc("POST /carts/{user}/items/{item}", func(w http.ResponseWriter, r *http.Request) {
		count, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("count"), "1"))
		if err != nil {
			http.Error(w, "count must be a whole number", http.StatusBadRequest)
			return
		}
		items, err := client.CallDoc[cart](r.Context(), c, key(r), "add", change{r.PathValue("item"), count})
		respond(w, items, err)
	})
	mux.HandleFunc("POST /carts/{user}/checkout", func(w http.ResponseWriter, r *http.Request) {
		order, err := client.CallDoc[cart](r.Context(), c, key(r), "checkout", struct{}{})
		respond(w, order, err)
	})
	return http.NewCrossOriginProtection().Handler(mux)
}

func respond(w http.ResponseWriter, c cart, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(c) // fails only if the caller has gone
	case errors.Is(err, client.ErrHandler), errors.Is(err, client.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, client.ErrOutcomeUnknown): // look at the cart before trying again
		http.Error(w, err.Error(), http.StatusGatewayTimeout)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
