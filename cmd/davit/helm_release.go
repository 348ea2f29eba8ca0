package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// retiredOwner is the label owner of a record of Helm's that a take-over has renamed.
const retiredOwner = "davit-retired"

// largestHelmRecord bounds, in bytes, what is inflated of a record.
const largestHelmRecord = 128 << 20

// helmRelease is what Helm's records say of a release.
type helmRelease struct {
	exists, isRetired bool
	// values is JSON.
	values []byte
}

// findHelmRelease reads the revision whose values helm upgrade would reuse: the last one that is deployed, or else the last.
func findHelmRelease(ctx context.Context, c cluster, name string) (helmRelease, error) {
	selector := metav1.FormatLabelSelector(&metav1.LabelSelector{
		MatchLabels:      map[string]string{"name": name},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "owner", Operator: metav1.LabelSelectorOpIn, Values: []string{"helm", retiredOwner}}},
	})
	records, err := c.Client.CoreV1().Secrets(c.namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return helmRelease{}, fmt.Errorf("reading Helm's records: %w", err)
	}
	if len(records.Items) == 0 {
		return helmRelease{}, nil
	}
	has := func(record corev1.Secret, label, value string) int {
		if record.Labels[label] == value {
			return 1
		}
		return 0
	}
	latest := slices.MaxFunc(records.Items, func(a, b corev1.Secret) int {
		x, _ := strconv.Atoi(a.Labels["version"])
		y, _ := strconv.Atoi(b.Labels["version"])
		return cmp.Or(has(a, "owner", "helm")-has(b, "owner", "helm"), has(a, "status", "deployed")-has(b, "status", "deployed"), x-y)
	})
	values, ok := valuesOfRecord(latest.Data["release"], largestHelmRecord)
	if !ok {
		return helmRelease{}, fmt.Errorf("the values in Helm's record %s cannot be read", latest.Name)
	}
	return helmRelease{exists: true, isRetired: latest.Labels["owner"] == retiredOwner, values: values}, nil
}

// valuesOfRecord reads compressed JSON in base64, and inflates at most limit bytes.
func valuesOfRecord(record []byte, limit int64) (_ []byte, ok bool) {
	var release struct {
		Config json.RawMessage `json:"config"`
	}
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record)))
	if err != nil || json.NewDecoder(io.LimitReader(text, limit)).Decode(&release) != nil {
		return nil, false
	}
	return release.Config, true
}
