package wire

// seen holds what a request has asked about so far. Whatever can have a long
// description gets one only, or a small request could claim a huge response.
type seen[Key comparable] map[Key]struct{}

// repeats notes a key, and reports whether it came before.
func (s seen[Key]) repeats(key Key) bool {
	_, before := s[key]
	s[key] = struct{}{}
	return before
}
