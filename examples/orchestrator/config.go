package main

import (
	"encoding/json"
	"fmt"
	"os"
)

// config is what an operator decides about the application.
type config struct {
	// Image is read by install and upgrade only.
	Image string `json:"image"`
	// Settings become the collector's environment.
	Settings map[string]string `json:"settings"`
	// Token, if set, is kept in a Secret and given to the collector as TOKEN.
	Token string `json:"token"`
	// MetricsPort, if set, is offered through a Service.
	MetricsPort int32 `json:"metricsPort"`
}

// readConfig reads a JSON file. Without a path there is no configuration, and it returns nil.
func readConfig(path string) (*config, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	var c config
	if err := decoder.Decode(&c); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &c, nil
}
