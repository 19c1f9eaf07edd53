package runtime

import "context"

func (r *Runtime) syncCache(context.Context, *target) {}
