package manifest_test

import (
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/davit-k8s/davit/manifest"
)

const mark = "\uFEFF"

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	utf32LE = utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	utf32BE = utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
)

func encode(t *testing.T, to encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := to.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestUTF8AndMarkedUTF16KeepEveryCharacter(t *testing.T) {
	const value = "é中😀\uFFFD"
	first := configMap("a") + "data:\r\n  k: " + value + "\r\n"
	second := "---\r\n" + `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}, "data": {"k": "` + value + `"}}`
	for name, text := range map[string]string{
		"UTF-8":               first + second,
		"UTF-8 with a mark":   mark + first + second,
		"joined UTF-8 files":  mark + first + mark + second,
		"UTF-16LE":            encode(t, utf16LE, mark+first+second),
		"UTF-16BE":            encode(t, utf16BE, mark+first+second),
		"joined UTF-16 files": encode(t, utf16LE, mark+first+mark+second),
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(text)
			wantObjects(t, objects, err, "ConfigMap/a ConfigMap/b")
			for _, o := range objects {
				if diff := cmp.Diff(map[string]any{"k": value}, content(o)["data"]); diff != "" {
					t.Error(diff)
				}
			}
		})
	}
}

func TestOtherEncodingsAreRefused(t *testing.T) {
	const (
		zeroByte = "found a zero byte, as in UTF-32 or in UTF-16 without a byte order mark; save the file as UTF-8"
		notUTF8  = "not valid UTF-8; save the file as UTF-8"
		notUTF16 = "not valid UTF-16; save the file as UTF-8"
	)
	head := configMap("a") + "data:\n  k: é"
	little, big := encode(t, utf16LE, mark+head), encode(t, utf16BE, mark+head)
	for name, c := range map[string]struct{ text, want string }{
		"UTF-16LE without a mark":   {encode(t, utf16LE, head), "f.yaml:1: " + zeroByte},
		"UTF-16BE without a mark":   {encode(t, utf16BE, head), "f.yaml:1: " + zeroByte},
		"UTF-32LE":                  {encode(t, utf32LE, mark+head), "f.yaml:1: " + zeroByte},
		"UTF-32BE":                  {encode(t, utf32BE, mark+head), "f.yaml:1: " + zeroByte},
		"UTF-32LE without a mark":   {encode(t, utf32LE, head), "f.yaml:1: " + zeroByte},
		"UTF-32BE without a mark":   {encode(t, utf32BE, head), "f.yaml:1: " + zeroByte},
		"UTF-16 joined to UTF-8":    {head + "\n" + little, "f.yaml:6: " + zeroByte},
		"Latin-1 in a value":        {head + "\xE9\n", "f.yaml:5: " + notUTF8},
		"Latin-1 in a key":          {head + "\n  \xE9: v\n", "f.yaml:6: " + notUTF8},
		"Latin-1 in a comment":      {"# caf\xE9\n" + head, "f.yaml:1: " + notUTF8},
		"Latin-1 after a mark":      {mark + head + "\xE9\n", "f.yaml:5: " + notUTF8},
		"Latin-1 with CR line ends": {"a: 1\rb: 2\rc: \xE9\r", "f.yaml:3: " + notUTF8},
		"half a code unit":          {little + "x", "f.yaml: " + notUTF16},
		"lone high surrogate":       {little + "\x3D\xD8x\x00", "f.yaml: " + notUTF16},
		"lone low surrogate":        {big + "\xDE\x00\x00x", "f.yaml: " + notUTF16},
		"damage beside a U+FFFD":    {little + "\xFD\xFF\x3D\xD8", "f.yaml: " + notUTF16},
		// The bytes of U+FFFD straddle two other characters here.
		"damage beside its bytes": {little + "\x50\xFD\xFF\x4E\x3D\xD8", "f.yaml: " + notUTF16},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(c.text)
			wantProblems(t, err, c.want)
		})
	}
}

func TestEachFileInAnotherEncodingIsNamed(t *testing.T) {
	_, err := manifest.ReadFS(fstest.MapFS{
		"a.yaml": file("# caf\xE9\n" + configMap("a")),
		"b.yaml": file(configMap("b")),
		"c.yaml": file(encode(t, utf32LE, configMap("c"))),
	}, []string{"."})
	wantProblems(t, err, "a.yaml:1: not valid UTF-8", "c.yaml:1: found a zero byte")
}
