module github.com/davit-k8s/davit/tools

go 1.26.0

require golang.org/x/exp v0.0.0-20260410095643-746e56fc9e2f

require golang.org/x/tools v0.47.0 // indirect
