# Needs Go, make and, for -race, a C compiler. The first target that boots a control plane installs
# its programs; test/controlplane/install.go says from where, and how to pick the Kubernetes version.

MODULES := . test $(patsubst %/go.mod,%,$(wildcard examples/*/go.mod))

# A package of cluster tests runs a control plane of its own, so few run side by side. Its tests mostly
# wait for controllers, so more of them than there are cores can run at once. -count=1 because Go's test
# cache knows nothing of the control plane's version or of the command's source.
TESTFLAGS ?= -race -count=1 -p 2 -parallel 8 -timeout 20m

LINT_VERSION := v2.15.0
LINT_DIR := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/davit-test/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_DIR)/golangci-lint

# each runs a command in every module, and fails at the end if it failed in any.
each = @failed=0; for module in $(MODULES); do echo "$$module: $(1)"; (cd $$module && $(1)) || failed=1; done; exit $$failed

.PHONY: build vet test demo bench cluster programs generate check-generated lint

build:
	$(call each,go build ./...)
	go build -o bin/davit ./cmd/davit

vet:
	$(call each,go vet ./...)

test: programs
	$(call each,go test $(TESTFLAGS) ./...)

demo:
	cd test && go run ./cmd/demo $(ARGS)

bench:
	cd test && go run ./bench $(ARGS)

# For example: make cluster ARGS='-nodes 20'
cluster:
	@cd test && go run ./cmd/cluster $(ARGS)

# Installing first keeps a build of Kubernetes from counting against a test's timeout.
programs:
	cd test && go run ./cmd/cluster -install

generate:
	go generate ./...

# Compares with the working tree, not with a commit, and leaves the fresh mocks in place.
check-generated:
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && cp -R mocks "$$before" && go generate ./... && \
	{ diff -ru "$$before/mocks" mocks || { echo "The mocks were stale: run 'make generate' and commit them." >&2; exit 1; }; }

lint: $(LINT)
	$(call each,$(LINT) run ./...)

$(LINT):
	GOBIN=$(LINT_DIR) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
