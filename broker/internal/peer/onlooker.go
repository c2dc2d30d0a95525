package peer

import "github.com/oncesim/oncesim/broker/internal/codec"

// Seen is a frame between two nodes as an onlooker sees it, length and all.
type Seen struct {
	Frame []byte
	// Hello is the first frame of its connection.
	Hello       []byte
	FromDialler bool
	// Earlier counts the frames that went the same way before it.
	Earlier int
}

// Open returns the purpose of the frame's connection, its payload, and its number among
// the frames that follow the handshake, from 0. The purpose is 0 during the handshake.
func (s Seen) Open() (purpose Purpose, payload []byte, number int) {
	number = s.Earlier - 1
	if s.FromDialler {
		number-- // it sends a hello and a proof
	}
	if number < 0 || len(s.Hello) < frameHeader || len(s.Frame) < frameHeader {
		return 0, nil, 0
	}
	r := codec.Reader{Buf: s.Hello[frameHeader:]}
	r.Uint() // the protocol's version
	return Purpose(r.Byte()), s.Frame[frameHeader:], number
}
