package trace

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

const mostListed = 6

// A describer puts messages into words. It remembers the fields of each type, which are slow to look up.
type describer map[reflect.Type][]field

// describe lists the fields of a message's body.
func (d describer) describe(m *tap.Message) string {
	if m.Dir == sim.Reply {
		reply, err := m.ReadResponse()
		if err != nil {
			return "undecodable: " + err.Error()
		}
		return cmp.Or(d.describeStruct(reflect.ValueOf(reply).Elem()), "ok")
	}
	request, err := m.ReadRequest()
	if err != nil {
		return "undecodable: " + err.Error()
	}
	if add, ok := request.(*kmsg.AddPartitionsToTxnRequest); ok && len(add.Transactions) > 0 {
		// This version has none of the other fields.
		return d.describeValue("Transactions", reflect.ValueOf(add.Transactions))
	}
	return d.describeStruct(reflect.ValueOf(request).Elem())
}

// describeStruct lists the fields that say something.
func (d describer) describeStruct(v reflect.Value) string {
	var b strings.Builder
	for _, f := range d.fieldsOf(v.Type()) {
		value := v.Field(f.index)
		if f.isUsual(value) {
			continue
		}
		text := d.describeValue(f.name, value)
		if text == "" {
			continue
		}
		if b.Len() > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(f.name)
		b.WriteByte('=')
		b.WriteString(text)
	}
	return b.String()
}

// A field is one that may be worth showing.
type field struct {
	index int
	name  string
	// isUsual reports whether a value is not.
	isUsual func(reflect.Value) bool
}

func (d describer) fieldsOf(t reflect.Type) []field {
	if fields, known := d[t]; known {
		return fields
	}
	defaults := reflect.New(t)
	if message, ok := defaults.Interface().(interface{ Default() }); ok {
		message.Default()
	}
	var fields []field
	for i := range t.NumField() {
		f := field{index: i, name: t.Field(i).Name, isUsual: reflect.Value.IsZero}
		switch usual := defaults.Elem().Field(i); {
		case isNoise(f.name):
			continue
		case alwaysShown(f.name):
			f.isUsual = func(reflect.Value) bool { return false }
		case !usual.IsZero():
			f.isUsual = func(v reflect.Value) bool { return reflect.DeepEqual(v.Interface(), usual.Interface()) }
		}
		fields = append(fields, f)
	}
	d[t] = fields
	return fields
}

func isNoise(field string) bool {
	switch field {
	case "Version", "UnknownTags", "ThrottleMillis", "TimeoutMillis", "MaxBytes", "MinBytes", "PartitionMaxBytes", "MaxWaitMillis",
		"ApiKeys", "Brokers", "Replicas", "Host", "Port", "ClusterID", "ReplicaID":
		return true
	}
	return false
}

// alwaysShown is true of fields whose zero is news.
func alwaysShown(field string) bool {
	switch field {
	case "MemberEpoch", "Partition", "Commit", "Committed", "ProducerID", "ProducerEpoch", "BaseOffset",
		"FetchOffset", "Offset":
		return true
	}
	return false
}

func (d describer) describeValue(name string, v reflect.Value) string {
	switch value := v.Interface().(type) {
	case []byte:
		return describeBytes(name, value)
	case [16]byte:
		return fmt.Sprintf("%x", value[:4])
	case string:
		return plain(value)
	case int16:
		if name == "ErrorCode" && value != 0 {
			return kerr.TypedErrorForCode(value).Message
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return ""
		}
		return d.describeValue(name, v.Elem())
	case reflect.Struct:
		return "{" + d.describeStruct(v) + "}"
	case reflect.Slice:
		var items []string
		for i := range v.Len() {
			items = append(items, d.describeValue(name, v.Index(i)))
		}
		return list(items)
	default:
		return fmt.Sprint(v.Interface())
	}
}

func list(items []string) string {
	switch {
	case len(items) == 0:
		return ""
	case len(items) > mostListed:
		items = append(items[:mostListed], fmt.Sprintf("and %d more", len(items)-mostListed))
	}
	return "[" + strings.Join(items, " ") + "]"
}

// describeBytes shows the headers of record batches, and of other bytes, which
// may be a password, only the length.
func describeBytes(name string, p []byte) string {
	const lengthEnd, transactional, control = 12, 0x10, 0x20
	if len(p) > 0 && name != "Records" && name != "RecordBatches" {
		return fmt.Sprintf("(%d bytes)", len(p))
	}
	var items []string
	for len(p) > 0 {
		var b kmsg.RecordBatch
		if b.ReadFrom(p) != nil || b.Length < 0 || lengthEnd+int(b.Length) > len(p) {
			return list(append(items, fmt.Sprintf("(%d bytes)", len(p))))
		}
		p = p[lengthEnd+int(b.Length):]
		text := fmt.Sprintf("count %d, sequence %d", b.NumRecords, b.FirstSequence)
		switch {
		case b.Attributes&control != 0:
			text = "marker"
		case b.Attributes&transactional != 0:
			text += ", transactional"
		}
		if name == "RecordBatches" {
			text = fmt.Sprintf("at %d: %s", b.FirstOffset, text)
		}
		items = append(items, fmt.Sprintf("(%s, producer %d epoch %d)", text, b.ProducerID, b.ProducerEpoch))
	}
	return list(items)
}

// plain quotes text only if it could be misread, or could steer a terminal.
func plain(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
