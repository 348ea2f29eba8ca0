package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"time"
)

const executable = 0o755

// modified is every file's time, so that a build can be repeated. A zip file holds none before 1980.
var modified = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// tarballOf returns a gzipped tar file that holds one program.
func tarballOf(name string, program []byte) ([]byte, error) {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressor)
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: executable, Size: int64(len(program)), ModTime: modified}); err != nil {
		return nil, err
	}
	_, err := archive.Write(program)
	err = errors.Join(err, archive.Close(), compressor.Close())
	return out.Bytes(), err
}

// zipOf returns a zip file that holds one program.
func zipOf(name string, program []byte) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: modified}
	header.SetMode(executable)
	file, err := archive.CreateHeader(header)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(program)
	err = errors.Join(err, archive.Close())
	return out.Bytes(), err
}
