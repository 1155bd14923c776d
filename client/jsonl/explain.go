package jsonl

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// explain rewords the tokenizer's errors for someone who has to mend the text.
func explain(err error) error {
	for _, own := range []error{errTooLarge, errUTF16} {
		if errors.Is(err, own) {
			return own
		}
	}
	if errors.Is(err, io.EOF) {
		return errors.New("there is no JSON value")
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	cause := syntax.Err.Error()
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the field %q is given twice; remove or rename one", brief(syntax.JSONPointer.LastToken()))
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON stops before it is complete; it may have been cut short")
	case strings.Contains(cause, "UTF-8"):
		return errors.New("a string is not valid UTF-8; convert the text to UTF-8, with iconv for example")
	case strings.Contains(cause, "surrogate"):
		return fmt.Errorf("a string holds half of a character: %w", syntax.Err)
	}
	for symptom, hint := range nearJSON {
		if strings.Contains(cause, symptom) {
			return fmt.Errorf("not valid JSON: %w (%s)", syntax.Err, hint)
		}
	}
	return fmt.Errorf("not valid JSON: %w", syntax.Err)
}

// nearJSON names what people and programs commonly write for JSON, by what the
// tokenizer says of it.
var nearJSON = map[string]string{
	"'N' at start":  "JSON has no NaN or None; write null",
	"'I' at start":  "JSON has no Infinity; write null or a string",
	"'/' at start":  "JSON has no comments",
	"'`' at start":  "remove the Markdown fence around it",
	"',' at start":  "is there a comma too many?",
	`'\'' at start`: "JSON strings take double quotes",
}

// brief shortens a user's text for a message.
func brief(text string) string {
	const maxQuoted = 60
	if len(text) <= maxQuoted {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuoted], "") + "..."
}
