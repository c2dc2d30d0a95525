// Package examples puts the application in internal/billing, and each of its
// mistaken versions, through package apptest. It has only tests:
//
//	oncesim test ./scenarios/examples
package examples
