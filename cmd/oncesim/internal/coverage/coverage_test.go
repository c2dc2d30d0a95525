package coverage

import (
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

const doorSource = `package door

func (d *Door) Open(key int) int {
	if key < 0 {
		d.alarms++
		return -1
	}
	return key
}

func Shut(d *Door) {
	if d != nil {
		d.open = false
	}
}
`

const doorProfile = `mode: set
shop/house/door/door.go:3.34,4.13 1 1
shop/house/door/door.go:4.13,7.3 2 0
shop/house/door/door.go:8.2,8.12 1 1
shop/house/door/door.go:11.20,12.14 1 0
shop/house/door/door.go:12.14,14.3 1 0
shop/main.go:3.13,3.20 1 0
`

func TestGapsAreListedByFunction(t *testing.T) {
	sources := fstest.MapFS{"house/door/door.go": {Data: []byte(doorSource)}}
	got, err := Read(strings.NewReader(doorProfile), sources, "shop", "house")
	want := []Package{{Name: "house/door", Statements: 6, Reached: 2, Gaps: []Gap{
		{File: "door.go", Function: "Door.Open", FirstLine: 5, LastLine: 6, Statements: 2, Code: "d.alarms++"},
		{File: "door.go", Function: "Shut", FirstLine: 12, LastLine: 13, Statements: 2, Code: "if d != nil {"},
	}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestAPackageWithAGapIsBelowAHundred(t *testing.T) {
	if got := (Package{Statements: 10_000, Reached: 9_999}).Percent(); got != 99.9 {
		t.Errorf("got %v%%", got)
	}
}
