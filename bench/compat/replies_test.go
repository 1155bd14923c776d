package compat

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	keys     = []string{"a", "b", "c", "ab", "a-c", "x/y", "]", "\x00\r\n\xff"}
	integers = []string{"0", "1", "-1", "42", "+1", "007", " 1", "1 ", "-0", "1.5", "", "-", "ten", "9223372036854775807", "-9223372036854775808", "9223372036854775808"}
	// Whole multiples of 1,000 s as seconds or milliseconds, so that the time the test takes rounds away.
	times = []string{"1000000", "5000000", "1000000", "0", "-1", "", "+5", "1e3", "9223372036854775807", "-9223372036854775808"}

	forms = strings.Split("GET k|GET k|SET k n|set k n o|SET k n o o|SETEX k t n|PSETEX k t n|SETNX k n|DEL k|DEL k k|EXISTS k k k|"+
		"MGET k k k|MSET k n k n|INCR k|DECR k|INCRBY k n|DECRBY k n|EXPIRE k t|PEXPIRE k t|PERSIST k|TTL k|PTTL k|"+
		"PING|PING n|ECHO k|NOSUCH k n|SCAN 0 COUNT 100000 MATCH p", "|")
)

func randomCommand(r *rand.Rand) (args []string) {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	for word := range strings.FieldsSeq(pick(forms...)) {
		switch word {
		case "k":
			args = append(args, pick(keys...))
		case "n":
			args = append(args, pick(integers...))
		case "t":
			args = append(args, pick(times...))
		case "p":
			glob := []string{"*", "*", "?", "a", "b", "c", "[", "]", "^", "-", `\`, "[a-c]", "[^a]"}
			args = append(args, pick(glob...)+pick(glob...)+pick("", pick(glob...)))
		case "o":
			if args = append(args, pick("NX", "xx", "EX", "px", "what")); slices.Contains([]string{"EX", "px"}, args[len(args)-1]) {
				args = append(args, pick(times...))
			}
		default:
			args = append(args, word)
		}
	}
	if r.IntN(10) == 0 {
		args = args[:1+r.IntN(len(args))]
	} else if r.IntN(30) == 0 {
		args = append(args, "extra")
	}
	return args
}

// exchange pipelines commands, and returns their replies.
func exchange(sock net.Conn, commands [][]string) (replies []string) {
	var out []byte
	for _, args := range commands {
		out = fmt.Appendf(out, "*%d\r\n", len(args))
		for _, arg := range args {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	must(0, sock.SetDeadline(time.Now().Add(time.Minute)))
	must(sock.Write(out))
	in := bufio.NewReader(sock)
	for _, args := range commands {
		replies = append(replies, readReply(in, args[0]))
	}
	return replies
}

// readReply blurs what may differ: the order of a scan, and the time that has passed.
func readReply(in *bufio.Reader, command string) string {
	line := strings.TrimSpace(must(in.ReadString('\n')))
	switch n, _ := strconv.ParseInt(line[1:], 10, 64); {
	case line[0] == '$' && n >= 0:
		value := make([]byte, n+2)
		must(io.ReadFull(in, value))
		return strconv.Quote(string(value[:n]))
	case line[0] == '*' || line[0] == '%':
		if line[0] == '%' {
			n *= 2
		}
		elements := make([]string, n)
		for i := range elements {
			elements[i] = readReply(in, command)
		}
		if command == "SCAN" {
			slices.Sort(elements)
		}
		return fmt.Sprint(elements)
	case command == "TTL" && n > 0:
		return fmt.Sprint("about ", (n+500)/1e3)
	case command == "PTTL" && n > 0:
		return fmt.Sprint("about ", (n+500e3)/1e6)
	}
	return line
}

func TestRepliesMatchValkey(t *testing.T) {
	valkey, ours := startValkey(t), must(net.Dial("tcp", startProxy(t)))
	defer valkey.Close()
	defer ours.Close()
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		commands := [][]string{{"HELLO", fmt.Sprint(2 + seed%2)}, append([]string{"DEL", "extra"}, keys...)}
		for len(commands) < 200 {
			// Without its COUNT, a scan's steps are each server's own affair.
			if args := randomCommand(r); args[0] != "SCAN" || len(args) != 2 {
				commands = append(commands, args)
			}
		}
		want, got := exchange(valkey, commands), exchange(ours, commands)
		for i := 1; i < len(commands); i++ {
			if got[i] != want[i] {
				t.Errorf("seed %d, command %d: %q gave %q, and Valkey %q", seed, i, commands[i], got[i], want[i])
				break
			}
		}
	}
}
