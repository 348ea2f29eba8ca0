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

// Ports are the loopback ports that a control plane listens on.
type Ports struct{ Etcd, EtcdPeer, APIServer int }

// FreePorts returns distinct ports that were free a moment ago.
func FreePorts() (Ports, error) {
	var free Ports
	for _, port := range []*int{&free.Etcd, &free.EtcdPeer, &free.APIServer} {
		listener, err := net.Listen("tcp", address(0))
		if err != nil {
			return Ports{}, fmt.Errorf("finding a free port: %w", err)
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
