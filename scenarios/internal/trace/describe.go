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

// describe lists the fields of a message's body.
func describe(m *tap.Message) string {
	if m.Dir == sim.Reply {
		reply, err := m.ReadResponse()
		if err != nil {
			return "undecodable: " + err.Error()
		}
		return cmp.Or(describeStruct(reflect.ValueOf(reply).Elem()), "ok")
	}
	request, err := m.ReadRequest()
	if err != nil {
		return "undecodable: " + err.Error()
	}
	if add, ok := request.(*kmsg.AddPartitionsToTxnRequest); ok && len(add.Transactions) > 0 {
		// This version has none of the other fields.
		return describeValue("Transactions", reflect.ValueOf(add.Transactions))
	}
	return describeStruct(reflect.ValueOf(request).Elem())
}

// describeStruct lists the fields that say something.
func describeStruct(v reflect.Value) string {
	defaults := reflect.New(v.Type())
	if d, ok := defaults.Interface().(interface{ Default() }); ok {
		d.Default()
	}
	var parts []string
	for i := range v.NumField() {
		name, field := v.Type().Field(i).Name, v.Field(i)
		usual := reflect.DeepEqual(field.Interface(), defaults.Elem().Field(i).Interface())
		if isNoise(name) || usual && !alwaysShown(name) {
			continue
		}
		if text := describeValue(name, field); text != "" {
			parts = append(parts, name+"="+text)
		}
	}
	return strings.Join(parts, " ")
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

func describeValue(name string, v reflect.Value) string {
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
		return describeValue(name, v.Elem())
	case reflect.Struct:
		return "{" + describeStruct(v) + "}"
	case reflect.Slice:
		var items []string
		for i := range v.Len() {
			items = append(items, describeValue(name, v.Index(i)))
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
