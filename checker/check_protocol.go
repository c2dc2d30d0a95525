package checker

import "github.com/oncesim/oncesim/checker/internal/protocol"

func checkProtocol(c *check) { protocol.Check(c.Facts, c.Findings) }
