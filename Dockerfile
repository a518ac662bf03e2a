# Any image with Go 1.26 and a CA bundle will do.
ARG BUILDER=golang:1.26

FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN ["go", "mod", "download"]
COPY . .
ARG VERSION=
ARG COMMIT=
# Through GOFLAGS because the exec form expands no variables. That form lets the builder be one with no shell.
ENV CGO_ENABLED=0 GOFLAGS="'-ldflags=-s -w -X stompgate/internal/gateway.Version=${VERSION} -X stompgate/internal/gateway.Commit=${COMMIT}'"
# It compiles as packaging/build does, so that the checks of the two share Go's cache.
RUN ["go", "build", "-trimpath", "-gcflags=all=-dwarf=false", "-o", "/out/stompgate", "./cmd/gateway"]

FROM scratch
# For TLS brokers and OIDC issuers.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/stompgate /stompgate
USER 65532:65532
# This is off loopback, so the gateway refuses to start until it is given STOMPGATE_AUTH.
ENV STOMPGATE_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["/stompgate", "healthcheck"]
ENTRYPOINT ["/stompgate"]
