package api

import (
	"context"
	"net/http"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

const (
	clusterRoute = "/v1/cluster"
	// clusterTimeout leaves room for a look at gates and at a cluster that hangs.
	clusterTimeout = time.Minute
)

// A ClusterRequest has the daemon observe the cluster, for a user who cannot
// read the keys that this needs. With a Target it looks once as a guard does, and takes no turn.
type ClusterRequest struct {
	Target      gate.Unit `json:"target,omitempty"`
	AllowOutage bool      `json:"allow_outage,omitempty"`
	Config      string    `json:"config,omitempty"` // as in WaitRequest
}

// A ClusterAnswer is what the daemon found.
type ClusterAnswer struct {
	Cluster cluster.Report `json:"cluster"`
	Safe    bool           `json:"safe"`  // to restart the target
	Cause   string         `json:"cause"` // why not
}

// Cluster asks the daemon about the cluster.
func (c Client) Cluster(ctx context.Context, req ClusterRequest) (answer ClusterAnswer, err error) {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	err = exchange(ctx, c, http.MethodPost, clusterRoute, &req, into(&answer))
	return answer, err
}

func (h handlers) cluster(w http.ResponseWriter, r *http.Request, _ Peer) error {
	req, err := readBody[ClusterRequest](w, r)
	if err != nil {
		return err
	}
	if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(clusterTimeout + stallTimeout)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), clusterTimeout)
	defer cancel()
	answer, err := h.service.Cluster(ctx, req)
	if err == nil {
		reply(w, answer)
	}
	return err
}
