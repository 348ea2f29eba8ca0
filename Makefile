# Needs Go, make and, for -race, a C compiler. The first target that boots a control plane installs
# its programs; internal/controlplane/install.go says from where, and how to pick the Kubernetes version.

TESTED := . test tools $(patsubst %/go.mod,%,$(wildcard examples/*/go.mod))
# The benchmark's peers have no tests, and their own versions of Kubernetes' dependencies take minutes to compile.
MODULES := $(TESTED) test/bench/peers

# A package of cluster tests runs a control plane of its own, so few run side by side. Its tests mostly
# wait for controllers, so more of them than there are cores can run at once. -count=1 because Go's test
# cache knows nothing of the control plane's version or of the command's source. -vet=off because make vet does that.
TESTFLAGS ?= -race -vet=off -count=1 -p 2 -parallel 8 -timeout 30m $(TEST_GCFLAGS)

# A third of a first run goes to the compiler. Stack traces need no debug information, and client-go's generated clients compile
# much faster without inlining. The YAML parsers share nothing between goroutines, and the race detector makes them very slow.
TEST_GCFLAGS := -gcflags=all=-dwarf=false -gcflags="k8s.io/client-go/...=-dwarf=false -l" -gcflags="go.yaml.in/...=-dwarf=false -race=false"

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

LINT_VERSION := v2.15.0
LINT_DIR := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/davit-test/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_DIR)/golangci-lint

# each runs a command in every module, and fails at the end if it failed in any.
each = @failed=0; for module in $(MODULES); do echo "$$module:" '$(1)'; (cd $$module && $(1)) || failed=1; done; exit $$failed

.PHONY: build vet test test-quick demo bench cluster programs generate check-generated api apicheck dist lint

build:
	$(call each,go build -o /dev/null ./...)
	go build -o bin/davit ./cmd/davit

vet:
	$(call each,go vet ./...)

# A quarter of the time would go to garbage collection, and each test program would sleep for a second at its end.
test test-quick: export GOGC ?= 300
test test-quick: export GORACE ?= atexit_sleep_ms=0
test: MODULES := $(TESTED)
test: programs
	$(call each,go test $(TESTFLAGS) ./...)

# The root module's tests need no cluster. Those whose code has not changed come from Go's test cache.
test-quick:
	go test -race -vet=off $(TEST_GCFLAGS) ./...

demo:
	cd test && go run ./cmd/demo $(ARGS)

bench:
	@cd test && go run ./bench $(ARGS)

# For example: make cluster ARGS='-nodes 20'
cluster:
	@cd test && go run ./cmd/cluster $(ARGS)

# Installing first keeps a build of Kubernetes from counting against a test's timeout.
programs:
	cd test && go run ./cmd/cluster -install

generate:
	go generate ./...

# Compares with the working tree, not with a commit, and leaves the fresh files in place.
GENERATED := mocks/applier.go mocks/resource.go internal/meta/typed_kinds.go
check-generated:
	@before=$$(cksum $(GENERATED)) && go generate ./... && \
	{ [ "$$before" = "$$(cksum $(GENERATED))" ] || { echo "Generated files were stale: run 'make generate' and commit them." >&2; exit 1; }; }

# Fails if the public API differs from the baseline in api/, also by an addition.
apicheck:
	cd tools && go run ./apicheck ..

# Records the public API as it is. A released name stays for good, so the diff should only add.
api:
	cd tools && go run ./apicheck -record ..

# For example: make dist VERSION=v1.2.3 PLATFORMS=linux/amd64
dist:
	cd tools && go run ./dist -version '$(VERSION)' -source .. -out ../dist $(PLATFORMS)

lint: $(LINT)
	$(call each,$(LINT) run ./...)

$(LINT):
	GOBIN=$(LINT_DIR) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
