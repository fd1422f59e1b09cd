package gossip

import (
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"net"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// What this package must know of Serf's and memberlist's wire formats, which
// neither exports. Every release of theirs has to keep them.
const (
	// An encrypted packet is a label header, a version, a nonce and AES-GCM.
	// A stream has a type and a length before the version.
	encryptionVersion = 1
	streamPrefix      = 5
	nonceSize         = 12

	memberlistUser = 8
	memberlistCRC  = 12
	crcHeader      = 5

	serfQueryResponse = 5
	serfKeyRequest    = 7
	serfKeyResponse   = 8
	serfRelay         = 9
)

func labelHeader(label string) int {
	if label == "" {
		return 0
	}
	return 2 + len(label)
}

// isAnswer reports whether a packet that this member sealed answers a query.
// One that no key opens any more counts as an answer, to be safe.
func isAnswer(packet []byte, keys [][]byte, label string) bool {
	sealed := packet[labelHeader(label)+1:]
	for _, key := range keys {
		block, _ := aes.NewCipher(key) // The ring has checked its size.
		gcm, _ := cipher.NewGCM(block)
		plain, err := gcm.Open(nil, sealed[:nonceSize], sealed[nonceSize:], []byte(label))
		if err != nil {
			continue
		}
		if len(plain) > crcHeader && plain[0] == memberlistCRC {
			plain = plain[crcHeader:]
		}
		return len(plain) > 1 && plain[0] == memberlistUser && (plain[1] == serfQueryResponse || plain[1] == serfRelay)
	}
	return true
}

var errOldEncryption = errors.New("encryption version not supported")

// wrongVersion reports whether b has any but the current version at an offset.
// memberlist does not authenticate that byte, and with version 0 it can panic
// over padding that is not there. No Serf that can join sends version 0.
func wrongVersion(b []byte, at int) bool {
	return at >= 0 && at < len(b) && b[at] != encryptionVersion
}

// versionChecked is an encrypted stream, with the version so many bytes ahead.
type versionChecked struct {
	net.Conn
	ahead int
}

func (c *versionChecked) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if wrongVersion(b[:n], c.ahead) {
		_ = c.Close()
		return 0, errOldEncryption
	}
	c.ahead = max(c.ahead-n, -1)
	return n, err
}

// keyAnswer is a member's answer to one of Serf's key queries. Keys are base64.
type keyAnswer struct {
	Result     bool
	Message    string
	Keys       []string
	PrimaryKey string
}

func encodeKeyRequest(key []byte) []byte {
	var body []byte
	codec.NewEncoderBytes(&body, &codec.MsgpackHandle{}).MustEncode(struct{ Key []byte }{key})
	return append([]byte{serfKeyRequest}, body...)
}

func decodeKeyAnswer(payload []byte) keyAnswer {
	var a keyAnswer
	if len(payload) == 0 || payload[0] != serfKeyResponse || codec.NewDecoderBytes(payload[1:], &codec.MsgpackHandle{}).Decode(&a) != nil {
		return keyAnswer{Message: "its answer cannot be read"}
	}
	return a
}
