//go:build !synctests

package bubbled

// HasSynctestsTag reports whether the build has that tag.
const HasSynctestsTag = false
