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
	// Settings become the database's environment.
	Settings map[string]string `json:"settings"`
	// Units is read by scale only.
	Units *int32 `json:"units"`
	// SoakSeconds is how long the first unit of an upgrade must stay ready.
	SoakSeconds int `json:"soakSeconds"`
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
