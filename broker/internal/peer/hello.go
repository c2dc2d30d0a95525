package peer

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// protocolVersion covers all that passes between nodes: messages, commands and
// images. A release that changes any of them must raise it.
const protocolVersion = 2

// Setting is something that all nodes must have in common. Name completes the
// sentence "node 2 disagrees about", and Value never leaves the node.
type Setting struct{ Name, Value string }

// hello is what each side says of itself. Each then proves that it knows the
// cluster's secret by a MAC over both hellos, which hold fresh nonces.
type hello struct {
	purpose  Purpose
	id       ID
	founders []uint64
	// settings has a fingerprint for each of Config.Shared.
	settings []uint64
}

// fingerprints are keyed by the secret, since anyone can ask for a hello and could
// otherwise test guesses of the passwords against it.
func (c Config) fingerprints() (list []uint64) {
	for _, setting := range c.Shared {
		list = append(list, binary.BigEndian.Uint64(c.sign("setting", []byte(setting.Name), []byte(setting.Value))))
	}
	return list
}

// sign is a MAC by the cluster's secret. The label keeps each use apart from the others.
func (c Config) sign(label string, first, second []byte) []byte {
	mac := hmac.New(sha256.New, []byte(c.Secret))
	var w codec.Writer
	w.Text(label)
	w.Bytes(first)
	w.Bytes(second)
	mac.Write(w.Buf)
	return mac.Sum(nil)
}

func (m *Mesh) encodeHello(purpose Purpose) []byte {
	var w codec.Writer
	w.Uint(protocolVersion)
	w.Byte(byte(purpose))
	w.Fixed(uint64(m.self))
	w.FixedList(m.founders)
	w.FixedList(m.settings)
	w.Fixed(m.host.Rand().Uint64())
	w.Fixed(m.host.Rand().Uint64())
	return w.Buf
}

func (m *Mesh) decodeHello(payload []byte) (hello, error) {
	r := codec.Reader{Buf: payload}
	if version := r.Uint(); version != protocolVersion {
		return hello{}, fmt.Errorf(
			"the other node speaks version %d of the node protocol, and this one %d: run one release of oncesim on all",
			version, protocolVersion)
	}
	h := hello{purpose: Purpose(r.Byte()), id: ID(r.Fixed()), founders: r.FixedList(), settings: r.FixedList()}
	if err := r.Err(); err != nil {
		return hello{}, fmt.Errorf("the other node's greeting: %w", err)
	}
	node := h.id.Node()
	if node < 1 || node > m.Size() || len(h.founders) != 0 && len(h.founders) != len(m.peers) {
		return hello{}, fmt.Errorf("node %d belongs to a cluster of another size", node)
	}
	return h, nil
}

// disagreement names the settings that the other node does not share.
func (m *Mesh) disagreement(other hello) error {
	var names []string
	for i, setting := range m.config.Shared {
		if !slices.Contains(other.settings, m.settings[i]) {
			names = append(names, setting.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	subjects := strings.Join(names, " and ")
	return fmt.Errorf("node %d disagrees about %s: start all nodes alike", other.id.Node(), subjects)
}
