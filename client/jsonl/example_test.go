package jsonl_test

import (
	"fmt"
	"strings"

	"github.com/onehop-go/onehop/client/jsonl"
)

func ExampleReader() {
	records := jsonl.NewReader(strings.NewReader(`[
		{"id": 18446744073709551615, "item": "tea"},
		{"id": 2, "price": 0.12345678901234567891}
	]`), "id")
	for {
		key, doc, err := records.Next()
		if err != nil {
			fmt.Println(err)
			return
		}
		text, _ := jsonl.ToJSON(doc)
		fmt.Println(key, string(text))
	}
	// Output:
	// 18446744073709551615 {"id":18446744073709551615,"item":"tea"}
	// line 3 (record 2): the number 0.12345678901234567891 cannot be kept exactly in 64 bits; put it in quotes to keep it as a string
}
