package overlay

// knownReleases are the Go releases, with all their patches, that the edits were
// written and measured against.
var knownReleases = []string{"go1.26", "go1.27"}

// suggestedToolchain is a patch of the newest of them.
const suggestedToolchain = "go1.27.5"

// An edit replaces text in a file under GOROOT/src.
type edit struct {
	file string
	// find must occur exactly count times.
	find  string
	count int
	with  string
}

func replace(file, find, with string) edit { return edit{file, find, 1, with} }
func after(file, find, more string) edit   { return edit{file, find, 1, find + "\n" + more} }
func before(file, find, more string) edit  { return edit{file, find, 1, more + "\n" + find} }

// unlessSetAside guards statements that would start the goroutine gp.
func unlessSetAside(file, find, gp string) edit {
	return edit{file, find, 1, "if !oncesimSetAside(" + gp + ") {\n" + find + "\n}"}
}

// edits hooks the files in the folder runtime into the standard library of a known release.
func edits(release string) []edit {
	alg := "internal/runtime/maps/runtime_alg.go"
	if release == "go1.26" {
		alg = "runtime/alg.go"
	}
	// fixedKey needs no function of ours, which the runtime's package of maps could not reach.
	const fixedKey = "(uint64(i+1) * 0x9e3779b97f4a7c15 ^ 0xbf58476d1ce4e5b9)"
	const (
		chans    = "runtime/chan.go"
		context  = "context/context.go"
		coro     = "runtime/coro.go"
		maps     = "internal/runtime/maps/map.go"
		panics   = "runtime/panic.go"
		proc     = "runtime/proc.go"
		rand     = "runtime/rand.go"
		records  = "runtime/runtime2.go"
		selects  = "runtime/select.go"
		sema     = "runtime/sema.go"
		synctest = "runtime/synctest.go"
		timers   = "runtime/time.go"
	)
	return append(addressKeyEdits(release), []edit{
		// The baton.
		after(synctest, "type synctestBubble struct {", "oncesim oncesimState"),
		after(synctest, "bubble.now = synctestBaseTime", "oncesimBegin(bubble)"),
		unlessSetAside(synctest, "runqput(pp, bubble.main, true)", "bubble.main"),
		unlessSetAside(proc, "runqput(mp.p.ptr(), gp, next)\n\twakep()", "gp"),
		before(proc, "runqput(pp, newg, true)", "if oncesimSetAside(newg) { return }"),
		before(proc, "if fn := mp.waitunlockf; fn != nil {", "lifted := oncesimLiftToPark(bubble, gp)"),
		before(proc, "execute(gp, true) // Schedule it back", "if lifted { oncesimGive(bubble, gp) }"),
		replace(proc, "\n\t\tbubble.decActive()\n\t}\n", "\nbubble.decActive()\n}\nif lifted { oncesimPass(bubble) }\n"),
		after(proc, "\n\tcasgstatus(gp, _Grunning, _Gdead)", "if oncesimLift(gp.bubble, gp) { oncesimPass(gp.bubble) }"),
		after(proc, "func Gosched() {", "if oncesimYield() { return }"),
		replace(proc, "// Scheduling of this goroutine is disabled.\n\t\t\tGosched()", "mcall(gosched_m)"),
		after(coro, "bubble := gp.bubble", "lifted := oncesimLift(bubble, gp)"),
		before(coro, "bubble.decActive()", "if lifted { oncesimGive(bubble, gnext) }"),

		// Mutexes wait, and starve, in virtual time.
		{synctest, "gp.waitreason.isIdleInSynctest()", 2, "oncesimIdle(bubble, gp.waitreason)"},
		after(sema, "func internal_sync_nanotime() int64 {", "if b := getg().bubble; oncesimOf(b) != nil { return b.now }"),

		// Which case of a select wins, and which of two timers.
		replace(selects, "cheaprandn(uint32(norder + 1))", "oncesimOrderBelow(uint32(norder + 1))"),
		replace(timers, "t.rand = cheaprand()", "t.rand = oncesimOrder(cheaprand())"),
		replace(timers, "if gp.preemptStop {", "if gp.preemptStop && oncesimOf(gp.bubble) == nil {"),
		// For speed only: a virtual timer needs no thread to watch it.
		{timers, "wakeNetPoller(when)", 2, "if !t.isFake { wakeNetPoller(when) }"},

		// A select queues on its channels, and arms their timers, in the order of their
		// addresses. Their age takes the place of that.
		after(chans, "bubble   *synctestBubble", "oncesimSerial uintptr"),
		after(chans, "c.dataqsiz = uint(size)", "c.oncesimSerial = oncesimChannels.Add(1)"),
		replace(selects, "return uintptr(unsafe.Pointer(c))", "return c.oncesimSerial"),

		// Random numbers, and the order of maps. A map may outlive its bubble or
		// come from a pool, so only where an iteration starts depends on the seed.
		after(rand, "func rand() uint64 {", "if s := oncesimOfUserCode(); s != nil { return oncesimDraw(&s.values) }"),
		after(rand, "func maps_rand() uint64 {", "if s := oncesimOfUserCode(); s != nil { return oncesimMix(^s.key) }"),
		{maps, "m.seed = uintptr(rand())", 4, "m.seed = 1"},
		replace(alg, "hashkey[i] = uintptr(bootstrapRand())", "hashkey[i] = uintptr"+fixedKey),
		replace(alg, "key[i] = bootstrapRand()", "key[i] = "+fixedKey),

		// A catcher of panics passes from a goroutine to those that it starts, at once or by a timer.
		after(records, "bubble  *synctestBubble", "oncesimCatch func(any)"),
		after(proc, "newg.bubble = callergp.bubble", "newg.oncesimCatch = callergp.oncesimCatch"),
		after(proc, "gp.bubble = nil", "gp.oncesimCatch = nil"),
		after(timers, "type timer struct {", "oncesimCatch func(any)"),
		{timers, "t.isFake = true", 2, "t.isFake, t.oncesimCatch = true, getg().oncesimCatch"},
		after(timers, "gp.bubble = bubble", "gp.oncesimCatch = t.oncesimCatch"),
		after(timers, "gp.bubble = nil", "gp.oncesimCatch = nil"),
		before(panics, "preprintpanics(&p)", "oncesimOfferPanic(e)"),

		// A context cancels its children from the oldest on.
		{context, "map[canceler]struct{}", 2, "map[canceler]uint64"},
		after(context, "type cancelCtx struct {", "oncesimAdopted uint64"),
		replace(context, "p.children[child] = struct{}{}", "p.children[child] = p.oncesimAdopt()"),
		replace(context, "for child := range c.children {", "for _, child := range oncesimByAge(c.children) {"),
	}...)
}

// addressKeyEdits put oncesimMask on every hash of a map but the one that splits a table.
func addressKeyEdits(release string) []edit {
	const (
		folder = "internal/runtime/maps/"
		hashed = "m.seed)\n"
		masked = "m.seed) & m.oncesimMask(typ)\n"
		// An insertion that has split the table needs its key's true hash from then on.
		rehash    = "t.rehash(typ, m)"
		hashAgain = "hash = typ.Hasher(key, " + masked
		hashValue = "again := key\nhash = typ.Hasher(abi.NoEscape(unsafe.Pointer(&again)), " + masked
		inSplit   = "\t\t\tvar newTable *table"
	)
	general, fast := 2, 6
	if release == "go1.26" {
		general, fast = 3, 4
	}
	return []edit{
		{folder + "map.go", hashed, 5, masked},
		{folder + "table.go", hashed, 4, masked},
		{folder + "runtime.go", hashed, general, masked},
		{folder + "runtime_fast64.go", hashed, fast, masked},
		replace(folder+"table.go", masked+inSplit, hashed+inSplit),
		after(folder+"map.go", "PutSlot(typ, m, hash, key)\n\t\tif !ok {", hashAgain),
		after(folder+"runtime.go", rehash, hashAgain),
		{folder + "runtime_fast64.go", rehash, 2, rehash + "\n" + hashValue},
	}
}
