// Package plural words the counts in reports. It imports nothing of ours.
package plural

import "fmt"

// Of gives a count with its noun, such as "1 run" or "3 runs".
func Of(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
