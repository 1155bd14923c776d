module github.com/onehop-go/onehop/bench

go 1.26.0

require (
	github.com/buraksezer/consistent v1.1.0
	github.com/dgryski/go-jump v0.0.0-20211018200510-ba001c3ffce0
	github.com/onehop-go/onehop v0.0.0
	github.com/redis/rueidis v1.0.80
	github.com/zeebo/xxh3 v1.1.0
	golang.org/x/sync v0.25.0
)

require (
	github.com/klauspost/cpuid/v2 v2.2.10 // indirect
	github.com/vmihailenco/msgpack/v5 v5.4.1 // indirect
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/onehop-go/onehop => ../
