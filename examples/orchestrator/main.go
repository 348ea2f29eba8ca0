// Orchestrator is an example of embedding davit. It is a charm for a database, whose hooks each change one part of it:
//
//	orchestrator [-n NAMESPACE] [-config FILE] HOOK
//
// It keeps no state outside the cluster. After each hook it prints the
// application's status; what it writes is logged to standard error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/resources"
)

func main() {
	namespace := flag.String("n", "", "the namespace, in place of the kubeconfig's")
	configPath := flag.String("config", "", "the application's configuration, a JSON file")
	flag.Parse()
	if err := run(flag.Args(), *namespace, *configPath); err != nil {
		fmt.Fprintln(os.Stderr, "orchestrator:", err)
		os.Exit(1)
	}
}

func run(args []string, namespace, configPath string) error {
	// A hook that is interrupted undoes its batch before it returns.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if len(args) != 1 {
		return errors.New("name one hook: " + hookNames)
	}
	c, err := readConfig(configPath)
	if err != nil {
		return err
	}
	o, err := connect(namespace)
	if err != nil {
		return err
	}
	if err := o.dispatch(ctx, args[0], c); err != nil {
		return err
	}
	report, err := o.status(ctx)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s: %s\n", report.Status, report.Message)
	return err
}

// connect finds the cluster as kubectl does.
func connect(namespace string) (*orchestrator, error) {
	var overrides clientcmd.ConfigOverrides
	overrides.Context.Namespace = namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &overrides)
	restConfig, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	if namespace, _, err = loader.Namespace(); err != nil {
		return nil, err
	}
	client, err := resources.NewClient(restConfig, resources.UserAgent(manager))
	if err != nil {
		return nil, err
	}
	return newOrchestrator(client, namespace, slog.New(slog.NewTextHandler(os.Stderr, nil))), nil
}
