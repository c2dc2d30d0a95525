package metadata

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// AlterConfigs changes a topic's configs, all together or not at all.
type AlterConfigs struct {
	ID [16]byte
	// Replace starts from no configs in place of the topic's present ones.
	Replace bool
	Changes []ConfigChange
	// Defaults are the proposer's overrides of the catalog's defaults, from which
	// an append to an unset list starts.
	Defaults map[string]string
}

// ConfigChange sets or unsets a config, or adds to or takes from a list.
type ConfigChange struct {
	Op          kmsg.IncrementalAlterConfigOp
	Name, Value string
}

// Encode returns the bytes to propose.
func (c AlterConfigs) Encode() []byte {
	w := newCommand(tagAlterConfigs)
	writeID(w, c.ID)
	w.Bool(c.Replace)
	writeList(w, c.Changes, func(change ConfigChange, w *codec.Writer) {
		w.Byte(byte(change.Op))
		w.Text(change.Name)
		w.Text(change.Value)
	})
	writeConfigs(w, c.Defaults)
	return w.Buf
}

func readAlterConfigs(r *codec.Reader) AlterConfigs {
	readChange := func(r *codec.Reader) ConfigChange {
		return ConfigChange{Op: kmsg.IncrementalAlterConfigOp(r.Byte()), Name: r.Text(), Value: r.Text()}
	}
	return AlterConfigs{ID: readID(r), Replace: r.Bool(), Changes: readList(r, readChange), Defaults: readConfigs(r)}
}

func (c AlterConfigs) check(s *State) Result {
	_, refusal := c.outcome(s)
	return refusal
}

func (c AlterConfigs) apply(s *State) Result {
	old := s.byID[c.ID]
	next := *old
	next.Configs, _ = c.outcome(s)
	s.replaceTopic(old, &next)
	return Result{}
}

func (c AlterConfigs) outcome(s *State) (map[string]string, Result) {
	t := s.byID[c.ID]
	if t == nil {
		return nil, unknownTopic(c.ID)
	}
	configs := map[string]string{}
	if !c.Replace {
		maps.Copy(configs, t.Configs)
	}
	seen := map[string]bool{}
	for _, change := range c.Changes {
		if seen[change.Name] {
			return nil, refuse(kerr.InvalidRequest, "the config %.80q is changed twice", change.Name)
		}
		seen[change.Name] = true
		if err := change.applyTo(configs, c.Defaults); err != nil {
			return nil, refuse(kerr.InvalidConfig, "%v", err)
		}
	}
	if err := ValidateConfigs(configs); err != nil {
		return nil, refuse(kerr.InvalidConfig, "%v", err)
	}
	if t.Internal && configs[cleanupPolicy] != t.Configs[cleanupPolicy] {
		return nil, refuse(kerr.InvalidConfig, "the internal topic %s must keep its %s", t.Name, cleanupPolicy)
	}
	return configs, Result{}
}

func (change ConfigChange) applyTo(configs, defaults map[string]string) error {
	switch change.Op {
	case kmsg.IncrementalAlterConfigOpSet:
		configs[change.Name] = change.Value
	case kmsg.IncrementalAlterConfigOpDelete:
		delete(configs, change.Name)
	case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
		def := findConfig(change.Name)
		if def == nil || def.Type != kmsg.ConfigTypeList {
			return fmt.Errorf("%.80q is not a list, so it cannot be appended to or subtracted from", change.Name)
		}
		if len(change.Value) > MaxConfigValueBytes {
			return def.validate(change.Value)
		}
		value, _ := def.Lookup(defaults, configs)
		items := splitList(value)
		for _, item := range splitList(change.Value) {
			if change.Op == kmsg.IncrementalAlterConfigOpSubtract {
				items = slices.DeleteFunc(items, func(old string) bool { return old == item })
			} else if !slices.Contains(items, item) {
				items = append(items, item)
			}
		}
		configs[change.Name] = strings.Join(items, ",")
	default:
		return fmt.Errorf("the operation %d on %.80q is unknown", change.Op, change.Name)
	}
	return nil
}
