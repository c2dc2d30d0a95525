package checker

import (
	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/verdict"
)

// What a promise is made of.
type (
	// A Promise is one thing that must hold of a history: a Name, a Text, the Kinds of violation that it may report,
	// and a Check function.
	Promise = verdict.Promise
	// Findings takes what a check finds: Report for a violation, Undecided if the history shows too little, and
	// Linearize for a model that Porcupine is to search.
	Findings = verdict.Findings
	// A Finding describes one violation. [Found] starts it, and Cite, CiteSlot and CiteEnd add the evidence.
	Finding = evidence.Finding
	// A Search is a model and the operations on it, for Findings.Linearize.
	Search = search.Search
	// An Operation is one step of a [Search].
	Operation = search.Operation
)

// Found starts a [Finding] with one sentence that says what happened.
func Found(format string, args ...any) Finding { return evidence.Found(format, args...) }

// What a promise is checked against.
type (
	// Facts are a history, indexed and with its unknown outcomes settled. Most checks need only the methods
	// Committed and Reads, and the fields Txns and Ops.
	Facts = facts.Facts
	// A Partition is all that clients learned about one log.
	Partition = facts.Partition
	// A Slot is a record at an offset: its Key, Value, Offset and Partition, and the Txn that wrote it.
	Slot = facts.Slot
	// A Txn is a transaction: its Client, Sends, Offsets and Fate.
	Txn = facts.Txn
	// A Send is a batch of records, with all the attempts to send it.
	Send = facts.Send
	// A Fate is how a transaction, or a record, ended.
	Fate = facts.Fate
)

// The fates. Open means that the history does not tell.
const (
	Open      = facts.Open
	Committed = facts.Committed
	Aborted   = facts.Aborted
)

// What [Check] returns.
type (
	// A Result is the judgement of a history: its Verdict, that of each of its Checks, and the Violations, of which
	// the first best names the cause.
	Result = verdict.Result
	// A CheckResult is the judgement of one promise.
	CheckResult = verdict.CheckResult
	// TxnCounts counts transactions by what their clients learned.
	TxnCounts = verdict.TxnCounts
	// A Violation is one broken promise, with its proof.
	Violation = verdict.Violation
	// Evidence is one operation, and the part it plays in a violation.
	Evidence = verdict.Evidence
	// A Verdict is the judgement of one check, or of all.
	Verdict = verdict.Verdict
	// A Kind classifies a violation.
	Kind = verdict.Kind
)

// The verdicts. Undecided means that a search spent its budget, or that the history shows too little to tell.
const (
	OK        = verdict.OK
	Violated  = verdict.Violated
	Undecided = verdict.Undecided
)
