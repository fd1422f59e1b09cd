package httpapi

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
)

// ownerOnly keeps a route to root and the agent's user. The socket's group
// may open the socket too, so its mode is not enough.
func (h *handler) ownerOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Any other kind of connection is the test network's.
		if conn, ok := r.Context().Value(connKey{}).(*net.UnixConn); ok {
			uid, err := peerUID(conn)
			if err != nil {
				h.log.Warn("cannot tell which user asks for a change", "err", err)
				refuse(w, http.StatusForbidden, "cannot tell which user is asking: "+err.Error())
				return
			}
			if owner := os.Geteuid(); uid != 0 && uid != owner {
				refuse(w, http.StatusForbidden, fmt.Sprintf("only root and the agent's user (uid %d) may change the cluster, and you are uid %d; try again with sudo", owner, uid))
				return
			}
		}
		next(w, r)
	}
}

func peerUID(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var uid int
	var credErr error
	err = raw.Control(func(fd uintptr) { uid, credErr = socketUID(int(fd)) })
	return uid, errors.Join(err, credErr)
}
