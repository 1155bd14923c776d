package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

const description = `Run onehop nodes, and talk to a cluster of them. Start with "demo-node demo".

Flags may follow arguments, and each has an ONEHOP_* variable. The exit status is 0 for done, 1 for failed or not found, and 2 for wrong usage.`

// literal marks an argument that the parser would otherwise take for a flag.
// No real argument can hold this byte.
const literal = "\x00"

var negativeNumber = regexp.MustCompile(`^-\.?[0-9]`)

// grammar returns the commands that args may select. Building the parser for
// all of them takes longer than most commands' work.
func grammar(args []string) any {
	if len(args) > 0 && args[0] != "complete" { // which reads the whole grammar
		all := reflect.TypeFor[commands]()
		version, _ := all.FieldByName("Version")
		command, ok := all.FieldByNameFunc(func(name string) bool { return strings.ToLower(name) == args[0] })
		if _, isCommand := command.Tag.Lookup("cmd"); ok && isCommand {
			return reflect.New(reflect.StructOf([]reflect.StructField{version, command})).Interface()
		}
	}
	return new(commands)
}

func newParser(args ...string) *kong.Kong {
	return kong.Must(grammar(args),
		kong.Name("demo-node"),
		kong.Description(description),
		kong.Vars{"version": version()},
		kong.DefaultEnvars("ONEHOP"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 110}),
		kong.KindMapper(reflect.String, kong.MapperFunc(decodeString)),
	)
}

// parse returns the command that args select. Asked for help or the version, it prints that and exits.
func parse(args []string, out io.Writer) (*kong.Context, error) {
	parser := newParser(args...)
	parser.Stdout = out
	if len(args) > 0 && (args[0] == "help" || args[0] == "version") {
		args = slices.Concat(args[1:], []string{"--" + args[0]})
	}
	node, path, rest := findCommand(parser.Model.Node, args)
	for i, arg := range rest {
		isFlagValue := i > 0 && takesValue(node, rest[i-1])
		if negativeNumber.MatchString(arg) && !isFlagValue {
			rest[i] = literal + arg
		}
	}
	command, err := parser.Parse(slices.Concat(path, rest))
	if err == nil {
		return command, nil
	}
	if failure, ok := errors.AsType[*kong.ParseError](err); ok && len(rest) == 0 && !node.Leaf() && node.DefaultCmd == nil {
		parser.Stdout = os.Stderr
		return nil, cmp.Or(failure.Context.PrintUsage(false), errors.New("name one of these commands"))
	}
	return nil, fmt.Errorf("%s\nRun \"%s --help\" for usage", strings.ReplaceAll(err.Error(), literal, ""), node.FullPath())
}

// findCommand parts the words that name a command from the rest, so that flags may come before them too.
func findCommand(node *kong.Node, args []string) (found *kong.Node, path, rest []string) {
	for len(args) > 0 && args[0] != "--" {
		n := 1
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == args[0] }); i >= 0 {
			node, path, args = node.Children[i], append(path, args[0]), args[1:]
			continue
		} else if !strings.HasPrefix(args[0], "-") {
			break
		} else if takesValue(node, args[0]) {
			n = min(2, len(args))
		}
		rest, args = append(rest, args[:n]...), args[n:]
	}
	return node, path, append(rest, args...)
}

// findFlag returns the flag that arg names, of a command or of any beneath it, or nil.
func findFlag(node *kong.Node, arg string) *kong.Flag {
	for _, command := range append([]*kong.Node{node}, node.Leaves(false)...) {
		for _, flag := range command.Flags {
			if "--"+flag.Name == arg {
				return flag
			}
		}
	}
	return nil
}

func takesValue(node *kong.Node, arg string) bool {
	flag := findFlag(node, arg)
	return flag != nil && !flag.IsBool()
}

// decodeString keeps an argument's bytes. The parser's own decoder would
// replace those that are not UTF-8.
func decodeString(ctx *kong.DecodeContext, target reflect.Value) error {
	if next, ok := ctx.Scan.Peek().Value.(string); ok && negativeNumber.MatchString(next) { // a flag's value, as in --from -3
		ctx.Scan.Pop()
		target.SetString(next)
		return nil
	}
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	target.SetString(strings.TrimPrefix(fmt.Sprint(token.Value), literal))
	return nil
}
