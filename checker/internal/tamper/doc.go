// Package tamper holds only tests. They take legal histories from simulated runs and change them: in one way that is
// certainly illegal, which must never pass, or in ways that are legal, which must never be a violation.
//
// Whether a change is illegal is argued here from the operations alone, without the checker's facts.
package tamper
