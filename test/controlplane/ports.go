package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

var errPortTaken = errors.New("its port was taken")

type ports struct{ etcd, etcdPeer, apiServer int }

// pickPorts is a variable so that a test can lose the race for a port.
var pickPorts = freePorts

// freePorts returns distinct ports that were free a moment ago.
func freePorts() (ports, error) {
	var free ports
	for _, port := range []*int{&free.etcd, &free.etcdPeer, &free.apiServer} {
		listener, err := net.Listen("tcp", address(0))
		if err != nil {
			return ports{}, fmt.Errorf("finding a free port: %w", err)
		}
		defer func() { _ = listener.Close() }()
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	return free, nil
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

func dial(ctx context.Context, port int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address(port))
	if err != nil {
		return err
	}
	return conn.Close()
}
