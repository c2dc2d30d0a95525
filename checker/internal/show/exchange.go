package show

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker/plural"
	"github.com/oncesim/oncesim/model"
)

func exchange(op *model.Op) string {
	request, response, err := op.Messages()
	if err != nil {
		return err.Error()
	}
	line := fmt.Sprintf("%s v%d %s", kmsg.NameForKey(op.Wire.Key), op.Wire.Version, field(reflect.ValueOf(request)))
	if op.Wire.Principal != "" {
		line += " as " + op.Wire.Principal
	}
	if response == nil {
		return fmt.Sprintf("%s -> %s (%s)", line, op.Outcome, op.Error)
	}
	return line + " -> " + field(reflect.ValueOf(response))
}

// field spells out a part of a message, without the fields that are zero.
func field(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.Pointer:
		return field(v.Elem())
	case v.Kind() == reflect.String:
		return Bytes([]byte(v.String()))
	case v.Kind() == reflect.Array:
		return fmt.Sprintf("%.4x", v.Interface())
	case v.Type() == reflect.TypeFor[[]byte]():
		return plural.Of(v.Len(), "byte")
	case v.Kind() == reflect.Slice:
		items := make([]reflect.Value, v.Len())
		for i := range items {
			items[i] = v.Index(i)
		}
		return "[" + List(items, field) + "]"
	case v.Kind() != reflect.Struct:
		return fmt.Sprint(v.Interface())
	}
	var parts []string
	for i := range v.NumField() {
		switch name := v.Type().Field(i).Name; {
		case v.Field(i).IsZero() || name == "Version" || name == "UnknownTags":
		case name == "ErrorCode":
			parts = append(parts, kerr.TypedErrorForCode(int16(v.Field(i).Int())).Message)
		default:
			parts = append(parts, name+"="+field(v.Field(i)))
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}
