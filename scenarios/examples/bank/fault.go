package main

import "github.com/oncesim/oncesim/faults"

var veto = faults.Spec{
	Kind:  "veto",
	Help:  "the fraud check refuses every transfer",
	Shape: faults.HasFor,
	Do: func(s *faults.Strike) (undo func(), err error) {
		b := s.Workload.(*bank)
		b.vetoes++
		return func() { b.vetoes-- }, nil
	},
}
