package compare

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/oncesim/oncesim/model"
)

// isDocument reports whether a value is a JSON object or array.
func isDocument(value []byte) bool {
	start := bytes.TrimSpace(value)
	return len(start) > 0 && (start[0] == '{' || start[0] == '[') && json.Valid(value)
}

func parseDocument(value []byte) (document any) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	_ = decoder.Decode(&document) // it is valid
	return document
}

// normalize spells a JSON document in one way, without the ignored fields. Other values stay as they are.
func normalize(value model.Bytes, ignored []string) model.Bytes {
	if !isDocument(value) {
		return value
	}
	document := parseDocument(value)
	for _, path := range ignored {
		remove(document, path)
	}
	var spelt bytes.Buffer
	encoder := json.NewEncoder(&spelt)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(document) // it came from JSON
	return bytes.TrimSpace(spelt.Bytes())
}

// remove follows a path into every element of an array. A field's own name may have dots.
func remove(node any, path string) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			remove(element, path)
		}
	case map[string]any:
		delete(node, path)
		for name, field := range node {
			if rest, inside := strings.CutPrefix(path, name+"."); inside {
				remove(field, rest)
			}
		}
	}
}

// numbers are those of a value, by their path in it. A bare number has the path "".
type numbers map[string]number

func numbersOf(value model.Bytes) numbers {
	found := numbers{}
	if isDocument(value) {
		found.collect("", parseDocument(value))
	} else if n, ok := textNumber(strings.TrimSpace(string(value))); ok {
		found[""] = n
	} else if n, ok := binaryNumber(value); ok {
		found[""] = n
	}
	return found
}

func (ns numbers) collect(path string, node any) {
	switch node := node.(type) {
	case json.Number:
		if n, ok := textNumber(string(node)); ok {
			ns[path] = ns[path].plus(n)
		}
	case []any:
		for _, element := range node {
			ns.collect(path, element)
		}
	case map[string]any:
		for name, field := range node {
			ns.collect(strings.TrimPrefix(path+"."+name, "."), field)
		}
	}
}

func (ns numbers) add(more numbers) (changed bool) {
	for path, n := range more {
		changed = changed || n.rat().Sign() != 0
		ns[path] = ns[path].plus(n)
	}
	return changed
}

func (ns numbers) reaches(want numbers) bool {
	for path, wanted := range want {
		if have, ok := ns[path]; !ok || !have.reaches(wanted) {
			return false
		}
	}
	return true
}

// number is an exact sum. The zero value is zero.
type number struct {
	value *big.Rat
	// slack bounds the rounding that a program's floating point may have put into its parts.
	slack float64
	// mixed is true if it has parts of both signs.
	mixed bool
}

var decimal = regexp.MustCompile(`^[-+]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][-+]?\d{1,3})?$`)

func textNumber(text string) (number, bool) {
	if !decimal.MatchString(text) {
		return number{}, false
	}
	if whole, ok := new(big.Int).SetString(text, 10); ok {
		return number{value: new(big.Rat).SetInt(whole)}, true
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return number{}, false
	}
	return floating(f)
}

func floating(f float64) (number, bool) {
	const rounding = 1e-11
	value := new(big.Rat).SetFloat64(f)
	return number{value: value, slack: math.Abs(f) * rounding}, value != nil
}

// binaryNumber reads what Kafka's serializers of Integer, Long and Double write.
func binaryNumber(value []byte) (number, bool) {
	// A word may have the length of a number.
	if !bytes.ContainsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) || r > unicode.MaxASCII }) {
		return number{}, false
	}
	var whole int64
	switch len(value) {
	case 4:
		whole = int64(int32(binary.BigEndian.Uint32(value)))
	case 8:
		whole = int64(binary.BigEndian.Uint64(value))
	default:
		return number{}, false
	}
	// Any likely Double reads as a Long beyond this, and no likely Long is.
	const mostForLong = 1 << 61
	if whole > mostForLong || whole < -mostForLong {
		return floating(math.Float64frombits(uint64(whole)))
	}
	return number{value: big.NewRat(whole, 1)}, true
}

func (n number) rat() *big.Rat {
	if n.value == nil {
		return new(big.Rat)
	}
	return n.value
}

func (n number) plus(m number) number {
	return number{
		value: new(big.Rat).Add(n.rat(), m.rat()), slack: n.slack + m.slack,
		mixed: n.mixed || m.mixed || n.rat().Sign()*m.rat().Sign() < 0,
	}
}

func (n number) equals(m number) bool {
	gap, _ := new(big.Rat).Sub(n.rat(), m.rat()).Float64()
	return math.Abs(gap) <= n.slack+m.slack
}

// reaches reports whether n is at least as far from zero as m, on the same side.
func (n number) reaches(m number) bool { return n.equals(m) || n.rat().Cmp(m.rat()) == m.rat().Sign() }

func (n number) String() string {
	if n.rat().IsInt() {
		return n.rat().RatString()
	}
	f, _ := n.rat().Float64()
	return strconv.FormatFloat(f, 'g', 12, 64)
}
