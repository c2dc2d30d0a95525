package raft

import "fmt"

// assertionsOnly is etcd's logger. It keeps the failed assertions and drops the
// narration, which the trace replaces.
type assertionsOnly struct{}

func (assertionsOnly) Debug(...any)            {}
func (assertionsOnly) Debugf(string, ...any)   {}
func (assertionsOnly) Info(...any)             {}
func (assertionsOnly) Infof(string, ...any)    {}
func (assertionsOnly) Warning(...any)          {}
func (assertionsOnly) Warningf(string, ...any) {}
func (assertionsOnly) Error(...any)            {}
func (assertionsOnly) Errorf(string, ...any)   {}

func (l assertionsOnly) Fatal(v ...any)                 { l.Panic(v...) }
func (l assertionsOnly) Fatalf(format string, v ...any) { l.Panicf(format, v...) }
func (assertionsOnly) Panic(v ...any)                   { panic("raft: " + fmt.Sprint(v...)) }
func (assertionsOnly) Panicf(format string, v ...any)   { panic("raft: " + fmt.Sprintf(format, v...)) }
