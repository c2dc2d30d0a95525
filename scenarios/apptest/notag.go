//go:build !synctests

package apptest

const hasSynctestsTag = false
