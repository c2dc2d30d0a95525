package workload

import "fmt"

// Among returns s with its value drawn evenly from values, the first being its default.
func (s Setting) Among(values ...int) Setting {
	s.Default, s.draw = fmt.Sprint(values[0]), among(values...)
	return s
}
