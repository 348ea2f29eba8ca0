package document

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

// walk calls visit for n and every node written below it. It does not follow
// aliases.
func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}

// target returns the node that n stands for.
func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries yields the keys and values that are written in a mapping.
func entries(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

func isMergeKey(key *yaml.Node) bool { return key.Tag == mergeTag && key.Value == "<<" }

// mergeSources returns what the value of a "<<" key names, strongest first.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if list := target(value); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{value}
}
