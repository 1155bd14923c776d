package chaos_test

import (
	"context"
	"fmt"
	"time"

	"github.com/onehop-go/onehop/chaos"
)

// Outside a test there is no chaostest: start the cluster, and ask it for its
// verdict. The program's main function calls [chaos.Main] first.
func Example() {
	c := chaos.Start(context.Background(), chaos.Options{Nodes: 3})
	defer c.Close()
	if err := c.Err(); err != nil {
		fmt.Println(err)
		return
	}
	load := c.Load(chaos.Workload{})
	time.Sleep(time.Second)
	c.Kill(c.Steward())
	report := load.Finish()
	fmt.Println("caller errors:", report.Errors)
	fmt.Println("failures:", c.Err())
	// Output:
	// caller errors: 0
	// failures: <nil>
}
