Name:           rdmabenchd
Version:        0.1.0
Release:        1%{?dist}
Summary:        RDMA bandwidth and latency tests on request
# The project has no licence yet.
License:        Unspecified
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconf-pkg-config
BuildRequires:  gmp-devel
BuildRequires:  gnutls-devel
BuildRequires:  libunistring-devel
BuildRequires:  libyaml-devel
BuildRequires:  jansson-devel
BuildRequires:  libcurl-devel
BuildRequires:  libevent-devel
BuildRequires:  libmicrohttpd-devel
BuildRequires:  libmnl-devel
BuildRequires:  nettle-devel
BuildRequires:  numactl-devel
BuildRequires:  rdma-core-devel
BuildRequires:  sqlite-devel
BuildRequires:  systemd-devel

Recommends:     rdma-core
Suggests:       lldpd
Requires(post): coreutils, systemd
Requires(preun): systemd
Requires(postun): systemd

# The scriptlets below do without systemd's macros, which only some builds of rpm have.
%global unitdir %{_prefix}/lib/systemd/system

%description
rdmabenchd runs on every host of an InfiniBand, RoCE or iWARP cluster. One HTTP
request measures both directions between two hosts, or sweeps a whole fleet and
names the port at fault.

The package holds the daemon with its dashboard, the client rdmabench, and
examples for Prometheus and Slurm.

%prep
%setup -q

%build
%configure --with-systemd --with-systemdunitdir=%{unitdir} --docdir=%{_docdir}/%{name}
%make_build

%install
%make_install
# %%post copies it into /etc for a new installation. An upgrade would replace a config file that
# was never edited, and so could change a setting on one host of a fleet.
mv %{buildroot}%{_sysconfdir}/%{name}/%{name}.conf %{buildroot}%{_datadir}/%{name}/
%if 0%{?rhel} == 8
sed -i '/^# Newer than systemd 239/,/^$/d' %{buildroot}%{unitdir}/%{name}.service
%endif

%post
# The token is for the service's group, which must exist first.
systemd-sysusers %{name}.conf
if [ "$1" -eq 1 ]; then
    cd %{_sysconfdir}/%{name}
    [ -e %{name}.conf ] || install -m 644 %{_datadir}/%{name}/%{name}.conf .
    [ -e token ] || %{_sbindir}/rdmabenchd --make-token token
    systemctl --no-reload preset %{name}.service >/dev/null 2>&1 || :
fi

%triggerin -- lldpd
# lldpd answers only its own group.
for group in lldpd _lldpd; do
    if getent group $group >/dev/null && ! id -nG rdmabench | grep -qw $group; then
        systemd-sysusers --inline "m rdmabench $group" || :
        [ ! -d /run/systemd/system ] || systemctl try-restart %{name}.service || :
    fi
done

%preun
if [ "$1" -eq 0 ]; then
    systemctl --no-reload disable %{name}.service >/dev/null 2>&1 || :
    [ ! -d /run/systemd/system ] || systemctl stop %{name}.service || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" -eq 0 ] || systemctl try-restart %{name}.service || :
fi

%files
%{_sbindir}/rdmabenchd
%{_bindir}/rdmabench
%{_prefix}/libexec/%{name}/
%dir %{_sysconfdir}/%{name}
%{unitdir}/%{name}.service
%{_prefix}/lib/sysusers.d/%{name}.conf
%{_datadir}/%{name}/
%{_datadir}/bash-completion/completions/rdmabench.bash
%{_mandir}/man*/rdmabench*
%{_docdir}/%{name}/

%changelog
* Fri Dec 25 2026 Rdmabenchd maintainers <maintainers@users.noreply.rdmabenchd.example> - 0.1.0-1
- First release.
