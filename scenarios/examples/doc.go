// Package examples puts the applications under internal, and their mistaken
// versions, through package apptest. It has only tests:
//
//	oncesim test ./scenarios/examples
package examples
