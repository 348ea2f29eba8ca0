package meta

// contents says what is lost with any object of a kind. Most kinds have no row.
var contents = map[string]string{
	NamespaceKind: "everything in it",
	CRDKind:       "every object of its kind",
	ClaimKind:     "the data of its volume",
	VolumeKind:    "the data of its volume",
}

// Data says what is lost with any object of this kind. It is "" for a kind that holds no data itself.
func (id ID) Data() string { return contents[id.GroupKind().String()] }
