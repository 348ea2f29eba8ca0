package errkind

// Refuser is the part of the server that has refused a write. Each of them
// decides from a cache, which lags behind the writes that it depends on.
type Refuser int

// The parts that davit can tell apart.
const (
	UnknownRefuser Refuser = iota
	ByQuota
	ByAdmission // a webhook or an admission policy
	ByLimitRange
	ByNamespaceRules // the namespace's lifecycle, or its Pod Security level
	ByAuthorizer
	ByReference // an account, or a priority, runtime or storage class that the object names
	ByAllocator // of ports and addresses
	BySchema
)
