package manifest

import (
	"reflect"

	"github.com/davit-k8s/davit/resources"
)

// distinct returns each object once, at its first place. An object that is
// declared again with other content becomes a problem of that later part.
func distinct(parts []*part) []resources.Resource {
	var found []resources.Resource
	firsts := make(map[resources.ID]*object, len(parts))
	for _, p := range parts {
		for _, o := range p.objects {
			id := o.id()
			first, seen := firsts[id]
			switch {
			case id.Kind == "" || id.Name == "": // refused already
			case !seen:
				firsts[id] = o
				found = append(found, o.resource())
			case !reflect.DeepEqual(first.fields, o.fields):
				p.refuse(problem{
					subject: o.subject(), prefix: o.source.prefix, earlier: first.source,
					message: "declared twice with different content, first at",
				})
			}
		}
	}
	return found
}
