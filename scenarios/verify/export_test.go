package verify

var CommittedAnything = committedAnything
